"""Weights that are stored in FP8 or MXFP4, or narrowed to int8 or int4 as they load."""

import numpy as np
import pytest
from command import read_tensors, write_tensors
from tiny_models import FAMILIES, random_tokens, tiny_config, tiny_model, tiny_weights, write_folder
from tiny_narrow import narrow_model

INPUTS = {"input_ids": random_tokens(2, 11)}
WIDE = {"hidden_size": 128, "intermediate_size": 256}


def assert_same_logits(got, expected):
    np.testing.assert_allclose(
        got["logits"], expected["logits"], atol=2e-5 * np.abs(expected["logits"]).max()
    )


def merged(meshwright, model, **options):
    folder = meshwright.path()
    meshwright("merge", model, o=folder, **options)
    return folder


@pytest.mark.parametrize("mesh", [None, "fsdp=3,tp=2", "ep=2,tp=3"])
@pytest.mark.parametrize("family", ["qwen3", "deepseek_v3", "gpt_oss"])
def test_a_narrow_checkpoint_gives_the_logits_of_the_widened_one(
    meshwright, run_on_each_target, tmp_path, family, mesh
):
    narrow, wide = narrow_model(tmp_path, family)
    got = run_on_each_target(narrow, inputs=INPUTS, mesh=mesh, dtype="f32")
    assert_same_logits(got, meshwright.run(wide, inputs=INPUTS))


@pytest.mark.parametrize("family", ["deepseek_v3", "gpt_oss"])
def test_merging_widens_a_checkpoint_exactly(meshwright, tmp_path, family):
    narrow, wide = narrow_model(tmp_path, family)
    folder = merged(meshwright, narrow, dtype="f32")
    np.testing.assert_equal(*(read_tensors(x / "model.safetensors") for x in (folder, wide)))
    assert "quantization_config" not in (folder / "config.json").read_text()


@pytest.mark.parametrize("family", ["deepseek_v3", "gpt_oss"])
def test_a_narrow_checkpoint_generates_the_same_tokens(meshwright, tmp_path, family):
    def tokens_of(model, **options):
        path = meshwright.path(".safetensors")
        meshwright(
            "generate", model, inputs=INPUTS, outputs=path, max_new_tokens=6, dtype="f32", **options
        )
        return read_tensors(path)["tokens"]

    narrow, wide = narrow_model(tmp_path, family)
    np.testing.assert_equal(tokens_of(narrow, mesh="tp=2"), tokens_of(wide))


def test_xla_widens_them_too(meshwright, tmp_path, with_python):
    for family in "qwen3", "gpt_oss":
        narrow, wide = narrow_model(tmp_path / family, family)
        got = meshwright.run(narrow, inputs=INPUTS, mesh="tp=2", dtype="f32", target="xla")
        assert_same_logits(got, meshwright.run(wide, inputs=INPUTS))


@pytest.mark.parametrize(("kind", "levels"), [("int8", 127), ("int4", 7)])
def test_weights_that_the_codes_can_hold_lose_nothing(
    meshwright, run_on_each_target, tmp_path, kind, levels
):
    config, random = tiny_config(**WIDE), np.random.default_rng(0)
    weights = tiny_weights(config)
    for name, weight in weights.items():
        if weight.ndim == 2:
            most = levels if "_proj" in name else 127
            codes = random.integers(-most, most + 1, weight.shape)
            codes[:, ::32] = -8 if most == 7 else -127
            scales = np.ldexp(
                1 / (most + 1), random.integers(-3, -1, (len(codes), codes.shape[1] // 32))
            )
            weights[name] = (codes * scales.repeat(32, 1)).astype(np.float32)
    model = write_folder(tmp_path / "model", config, weights)
    for inputs, mesh in [(INPUTS, "tp=3"), ({"input_ids": random_tokens(1, 1)}, None)]:
        got = run_on_each_target(model, inputs=inputs, quantize=kind, mesh=mesh)
        assert_same_logits(got, meshwright.run(model, inputs=inputs))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_can_be_narrowed(meshwright, tmp_path, family):
    model = tiny_model(tmp_path / "model", family)
    plain = meshwright.run(model, inputs=INPUTS)
    got = meshwright.run(model, inputs=INPUTS, quantize="int8")
    assert 0 < np.median(np.abs(got["logits"] - plain["logits"])) < 0.05 * plain["logits"].std()
    assert got.stats["parameters"] == plain.stats["parameters"]
    meshwright.check(model, inputs=INPUTS, quantize="int4", mesh="fsdp=2,tp=2")


@pytest.mark.parametrize("family", ["llama", "mixtral", "gpt_oss"])
@pytest.mark.parametrize(("kind", "share"), [("int8", 0.3), ("int4", 0.18)])
def test_weights_stay_narrow_in_memory_and_in_collectives(
    meshwright, tmp_path, family, kind, share
):
    config = tiny_config(family, hidden_size=1024, intermediate_size=4096, head_dim=128)
    model, options = (
        write_folder(tmp_path / "model", config),
        {"mesh": "fsdp=4", "batch": 4, "length": 256, "dtype": "f32"},
    )
    plain, narrow = (meshwright.explain(model, quantize=x, **options) for x in (None, kind))
    assert narrow["memory"]["weights"] < share * plain["memory"]["weights"]
    assert narrow["sent_bytes_per_device"] < share * plain["sent_bytes_per_device"]
    assert narrow["memory"]["activations"] <= plain["memory"]["activations"]


def test_plan_counts_narrow_weights(meshwright, tmp_path):
    config = tiny_config(hidden_size=2048, intermediate_size=8192, num_hidden_layers=8)
    model = write_folder(tmp_path / "model", config)
    options = {
        "devices": 1,
        "machine": "h100",
        "mode": "decode",
        "memory": "400MiB",
        "dtype": "bf16",
        "length": 256,
    }
    meshwright("plan", model, status=1, **options)
    assert "int4" in meshwright.plan(model, quantize="int4", **options)["candidates"][0]["flags"]


def test_what_cannot_be_narrowed_is_named(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model")
    weights = {name: x.copy() for name, x in read_tensors(model / "model.safetensors").items()}
    weights["model.layers.1.mlp.up_proj.weight"][3, 4] = np.nan
    write_tensors(model / "model.safetensors", weights)
    meshwright.fails(
        "run", model, quantize="int8", match="layers.1.mlp.up_proj.weight' is not finite"
    )
    options = {"inputs": INPUTS, "steps": 1, "o": meshwright.path()}
    meshwright.fails("train", model, quantize="int8", match="--lora-rank", **options)
