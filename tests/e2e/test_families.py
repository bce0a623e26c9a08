"""What the families need beyond Llama: mixed stacks, fused weights, and multimodal folders."""

import numpy as np
import pytest
from configs import GEMMA_3_27B, QWEN_3_8B
from generation import expect_greedy, generate, left_padded
from tiny_models import (
    long_rope,
    random_tokens,
    tiny_config,
    tiny_model,
    tiny_weights,
    write_folder,
)
from training import train

SLIDING, FULL = "sliding_attention", "full_attention"


@pytest.mark.parametrize(
    ("family", "mesh"),
    [
        ("qwen3", "tp=3"),
        ("olmo2", "tp=4,sp=2"),
        ("phi3", "fsdp=2,tp=2"),
        ("gemma2", "dp=2,sp=2"),
        ("gemma3_text", "tp=2,sp=3"),
        ("gpt_neox", "tp=3,sp=2"),
    ],
)
def test_tokens_are_those_of_a_whole_pass(meshwright, tmp_path, family, mesh):
    model, inputs = tiny_model(tmp_path / "model", family), left_padded([11, 2, 7])
    options = {"mesh": mesh, "prefill_chunk": 4, "ignore_end_tokens": True}
    expect_greedy(meshwright, model, inputs, generate(meshwright, model, inputs, 14, **options)[0])


@pytest.mark.parametrize("prompt", [5, 9, 10, 13])
def test_a_long_rope_follows_the_length_of_the_text(meshwright, tmp_path, prompt):
    model = tiny_model(tmp_path / "model", "phi3", **long_rope(pairs=3, length=9))
    ids = random_tokens(2, prompt)
    options = {"prefill_chunk": 4, "ignore_end_tokens": True}
    tokens, _ = generate(meshwright, model, {"input_ids": ids}, 7, **options)
    for step in range(7):
        logits = meshwright.run(model, inputs={"input_ids": ids})["logits"]
        np.testing.assert_array_equal(tokens[:, step], logits[:, -1].argmax(1))
        ids = np.concatenate([ids, tokens[:, step, None]], 1)


@pytest.mark.parametrize("family", ["phi3", "gemma3_text"])
def test_training_writes_the_stored_tensors_and_resumes(meshwright, tmp_path, family):
    config = tiny_config(family)
    weights = tiny_weights(config)
    model = write_folder(tmp_path / "model", config, weights)
    options = {"inputs": {"input_ids": random_tokens(8, 12)}, "batch": 4, "lr": 1e-3}
    whole = train(meshwright, model, steps=3, **options)
    half = train(meshwright, model, steps=1, mesh="tp=2", accumulate=2, **options)
    assert half.weights.keys() == weights.keys()
    # Adam's first step moves an element by at most the rate.
    for name, weight in weights.items():
        assert 0 < np.abs(half.weights[name] - weight).max() < 1.1e-3, name
    rest = train(meshwright, model, steps=3, mesh="fsdp=2", o=half.folder, resume=True, **options)
    np.testing.assert_allclose(rest["loss"][-2:], whole["loss"][-2:], rtol=1e-5)


def test_a_non_finite_op_is_located_in_its_layer_of_a_mixed_stack(meshwright, tmp_path):
    config = tiny_config("gemma3_text")
    weights = tiny_weights(config)
    weights["model.layers.4.mlp.up_proj.weight"][0, 0] = np.nan
    model = write_folder(tmp_path / "model", config, weights)
    match = r"at model\.layers\.4\.mlp\.up_proj; the weight 'model\.layers\.4\.mlp\.up_proj"
    options = {"inputs": {"input_ids": random_tokens(1, 8)}, "steps": 1, "o": meshwright.path()}
    meshwright.fails("train", model, match=match, status=1, **options)


@pytest.mark.parametrize("family", ["phi3", "gemma3_text"])
def test_imported_text_finds_its_weights(meshwright, tmp_path, family):
    model, inputs = tiny_model(tmp_path / "model", family), {"input_ids": random_tokens(1, 9)}
    text = meshwright("import", model, inputs=inputs, grad=True).stdout
    direct = meshwright.run(model, inputs=inputs, grad=True).outputs
    executable = meshwright.compile(text, inputs=inputs, grad=True)
    again = meshwright.runtime.run(executable, inputs=inputs, weights=model).outputs
    stored = tiny_weights(tiny_config(family))
    shapes = {"loss": ()} | {f"grad.{name}": weight.shape for name, weight in stored.items()}
    assert {name: value.shape for name, value in again.items()} == shapes
    for name, value in direct.items():
        np.testing.assert_array_equal(again[name], value)


def test_fused_projections_send_no_more_than_separate_ones(meshwright, tmp_path):
    sent = [
        meshwright.explain(tiny_model(tmp_path / family, family), mesh="tp=2", grad=True)
        for family in ("llama", "phi3")
    ]
    assert sent[0]["sent_bytes_per_device"] == sent[1]["sent_bytes_per_device"]


@pytest.mark.parametrize(
    ("order", "loops"),
    [("SSF" * 3 + "SS", 3), ("SSF" * 300 + "SS", 3), ("F" + "SF" * 50, 3), ("FFFSSSSS", 2)],
)
def test_the_program_does_not_grow_with_the_depth(meshwright, tmp_path, order, loops):
    types = [SLIDING if kind == "S" else FULL for kind in order]
    config = tiny_config("gemma2", num_hidden_layers=len(order), layer_types=types)
    assert len(meshwright.explain(write_folder(tmp_path, config))["attention"]) == loops


def test_a_mixed_stack_is_rematerialised_a_layer_at_a_time(meshwright, tmp_path):
    def activations(**fields):
        model = write_folder(meshwright.path(), GEMMA_3_27B | {"vocab_size": 256} | fields)
        report = meshwright.explain(model, grad=True, remat="full", length="32k")
        return report["memory"]["activations"]

    assert activations() < 1.25 * activations(sliding_window_pattern=1)


def test_a_sliding_layers_cache_is_its_window(meshwright, tmp_path):
    report = meshwright.explain(write_folder(tmp_path, GEMMA_3_27B), mode="decode", length="128k")
    assert report["memory"]["kv_cache"] == (10 * 131072 + 52 * 1024) * 2 * 16 * 128 * 2


@pytest.mark.parametrize(
    ("config", "parameters"), [(QWEN_3_8B, 8_190_735_360), (GEMMA_3_27B, 27_009_346_304)]
)
def test_published_models_are_counted_and_checked(meshwright, tmp_path, config, parameters):
    model = write_folder(tmp_path / "model", config)
    assert meshwright.explain(model)["parameters"] == parameters
    meshwright.check(model, grad=True, shrink=True, mesh="tp=2,sp=2")


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_a_multimodal_folder_runs_as_its_text_model(meshwright, tmp_path, prefix):
    text = tiny_config("gemma3_text")
    weights, inputs = tiny_weights(text), {"input_ids": random_tokens(1, 9)}
    expected = meshwright.run(write_folder(tmp_path / "text", text, weights), inputs=inputs)
    del text["model_type"]
    config = {
        "model_type": "gemma3",
        "architectures": ["Gemma3ForConditionalGeneration"],
        "text_config": text,
    }
    stored = {name.replace("model.", prefix, 1): weight for name, weight in weights.items()}
    model = write_folder(tmp_path / "both", config, stored | {"vision_tower.w": np.ones(3)})
    done = meshwright.run(model, inputs=inputs)
    np.testing.assert_array_equal(done["logits"], expected["logits"])
    assert "runs as its text model" in done.stderr
    gradients = meshwright.run(model, inputs=inputs, grad=True).outputs
    assert set(gradients) == {"loss"} | {f"grad.{name}" for name in stored}


@pytest.mark.parametrize(
    ("positions", "mask", "note"),
    [
        ([0, 1, 2, 0, 1], None, None),
        ([3, 4, 5, 2, 3], None, None),
        ([0, 0, 0, 1, 2], [0, 0, 1, 1, 1], None),
        ([0, 1, 2, 0, 1], [1, 1, 1, 1, 1], "restart at [0, 3]"),
        ([0, 1, 5, 6, 7], None, "skip forward at [0, 2]"),
    ],
)
def test_positions_that_transformers_reads_otherwise_get_a_note(
    meshwright, tmp_path, positions, mask, note
):
    inputs = {"input_ids": random_tokens(1, 5), "position_ids": np.array([positions])}
    inputs |= {"attention_mask": np.array([mask])} if mask else {}
    stderr = meshwright.run(tiny_model(tmp_path / "model"), inputs=inputs).stderr
    assert note in stderr if note else "position_ids" not in stderr


def test_training_says_that_a_configs_dropout_is_off(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model", attention_dropout=0.1)
    done = train(meshwright, model, inputs={"input_ids": random_tokens(1, 8)}, steps=1)
    assert "'attention_dropout'; pass --dropout" in done.stderr
