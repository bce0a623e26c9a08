"""LoRA adapters: training, applying and merging them. test_lora_peers.py compares with PEFT."""

import json

import numpy as np
import pytest
from command import read_tensors, write_tensors
from tiny_models import FAMILIES, random_tokens, tiny_config, tiny_model, write_folder
from tiny_narrow import narrow_model
from training import train

INPUTS = {"input_ids": random_tokens(4, 12)}
RUN = {"inputs": INPUTS, "batch": 4, "steps": 4, "lr": 1e-2, "lora_rank": 3, "lora_alpha": 6}


def factors_in(folder):
    return read_tensors(folder / "adapter_model.safetensors")


def logits_of(meshwright, model, **options):
    return meshwright.run(model, inputs=INPUTS, **options)["logits"]


@pytest.mark.parametrize("family", FAMILIES)
def test_an_adapter_trains_on_any_mesh_and_merges(meshwright, tmp_path, family):
    model = tiny_model(tmp_path / "model", family)
    got = train(meshwright, model, mesh="fsdp=2,tp=2", **RUN)
    assert got["loss"] == pytest.approx(train(meshwright, model, **RUN)["loss"], rel=1e-4)
    assert got["loss"][-1] < got["loss"][0]
    meshwright("merge", model, adapter=got.folder, o=tmp_path / "merged")
    adapted = logits_of(meshwright, model, adapter=got.folder)
    np.testing.assert_allclose(logits_of(meshwright, tmp_path / "merged"), adapted, atol=2e-4)
    assert np.abs(adapted - logits_of(meshwright, model)).max() > 0.1


def test_the_update_is_the_scaled_product_of_the_factors(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model")
    folder = train(meshwright, model, lora_targets="q_proj,down_proj", **RUN).folder
    meshwright("merge", model, adapter=folder, o=tmp_path / "merged")
    factors, expected = factors_in(folder), read_tensors(model / "model.safetensors")
    for name in expected:
        if name.endswith(("q_proj.weight", "down_proj.weight")):
            module = "base_model.model." + name.removesuffix("weight")
            expected[name] = expected[name] + 2 * factors.pop(
                module + "lora_B.weight"
            ) @ factors.pop(module + "lora_A.weight")
    assert not factors
    got = read_tensors(tmp_path / "merged" / "model.safetensors")
    assert got.keys() == expected.keys()
    for name, weight in expected.items():
        np.testing.assert_allclose(got[name], weight, atol=1e-6)


def test_frozen_weights_have_no_gradient_master_copy_or_moments(meshwright, tmp_path):
    config = tiny_config(hidden_size=1024, intermediate_size=4096)
    model, options = write_folder(tmp_path / "big", config), {"dtype": "bf16", "length": 64}
    forward = meshwright.explain(model, **options)["memory"]["weights"]
    memory = meshwright.explain(model, mode="train", lora_rank=4, **options)["memory"]
    assert memory["weights"] + memory["gradients"] + memory["optimizer"] < 1.1 * forward
    assert all(
        ".lora_" in name for name in train(meshwright, tiny_model(tmp_path / "model"), **RUN).state
    )


def test_a_run_resumes_on_another_mesh_and_goes_on_from_an_adapter(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model", "qwen3_moe")
    unbroken, half = train(meshwright, model, **RUN), train(meshwright, model, **RUN | {"steps": 2})
    again = train(meshwright, model, inputs=INPUTS, batch=4, steps=1, adapter=half.folder)
    assert again["loss"] == pytest.approx(unbroken["loss"][2:3], rel=1e-5)
    resumed = train(meshwright, model, o=half.folder, resume=True, mesh="ep=2,sp=2", **RUN)
    assert resumed["loss"] == pytest.approx(unbroken["loss"][2:], rel=1e-4)
    options = RUN | {"o": half.folder, "resume": True, "steps": 5, "lora_alpha": 1}
    meshwright.fails("train", model, match="adapter_config.json", **options)


@pytest.mark.parametrize("family", ["deepseek_v3", "gpt_oss"])
def test_it_trains_over_narrow_weights(meshwright, tmp_path, family):
    narrow, wide = narrow_model(tmp_path, family)
    got = train(meshwright, narrow, dtype="f32", mesh="fsdp=2", **RUN)
    assert got["loss"] == pytest.approx(train(meshwright, wide, **RUN)["loss"], rel=1e-3)


def test_it_trains_over_int4_on_simulated_cuda(meshwright, simulated, tmp_path):
    model, options = (
        tiny_model(tmp_path / "model", "mixtral"),
        RUN | {"quantize": "int4", "steps": 2},
    )
    got = train(simulated(), model, target="cuda", **options)
    assert got["loss"] == pytest.approx(train(meshwright, model, **options)["loss"], rel=1e-4)


def test_a_pattern_is_read_as_in_python(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model")
    folder = train(meshwright, model, lora_targets="q_proj", **RUN).folder
    config = json.loads((folder / "adapter_config.json").read_text())

    def logits_under(**change):
        (folder / "adapter_config.json").write_text(json.dumps(config | change))
        return logits_of(meshwright, model, adapter=folder)

    expected = logits_under(lora_alpha=30)
    assert np.abs(expected - logits_under()).max() > 0.01
    got = logits_under(alpha_pattern={r"layers\.\d+\.(?:self_attn)\.\w+?_proj": 30})
    np.testing.assert_array_equal(got, expected)


def test_what_is_not_honoured_is_refused_by_name(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model")
    options = RUN | {"o": meshwright.path(), "lora_targets": "q_prj"}
    meshwright.fails("train", model, match="'q_prj' is no linear layer.*q_proj", **options)
    folder = train(meshwright, model, **RUN).folder
    meshwright.fails(
        "run", tiny_model(tmp_path / "other", "gpt2"), adapter=folder, match="belongs to it"
    )
    meshwright.fails("merge", model, adapter=folder, o=model, match="is in use")

    config = json.loads((folder / "adapter_config.json").read_text())
    for change, reason in [
        ({"use_dora": True}, "use_dora"),
        ({"r": 5}, "has shape"),
        ({"alpha_pattern": {"[q_proj": 1}}, r"alpha_pattern.\[q_proj' is not a regular expression"),
        ({"rank_pattern": {"q_proj": 0.5}}, "rank_pattern.q_proj' is 0.5, but must be a whole"),
    ]:
        (folder / "adapter_config.json").write_text(json.dumps(config | change))
        meshwright.fails("run", model, adapter=folder, match=reason)
    (folder / "adapter_config.json").write_text(json.dumps(config))
    whole = {"base_model.model.lm_head.weight": np.zeros((61, 32), "f4")}
    write_tensors(folder / "adapter_model.safetensors", factors_in(folder) | whole)
    meshwright.fails("run", model, adapter=folder, match="lm_head.weight' is not a factor")
