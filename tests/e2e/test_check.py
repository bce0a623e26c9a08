"""`check` with gradients, with all forms of attention, and at a small size."""

import numpy as np
import pytest
from attention_programs import FORMS, attention
from tiny_models import FAMILIES, random_tokens, tiny_config, tiny_model, tiny_weights, write_folder

MISTRAL_7B = tiny_config(
    "mistral",
    vocab_size=32003,
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=32,
    num_attention_heads=32,
    num_key_value_heads=8,
    max_position_embeddings=2**20,
    sliding_window=4096,
)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_logits_the_loss_and_every_gradient_are_checked(meshwright, tmp_path, family):
    ids = random_tokens(2, 13)
    inputs = {"input_ids": ids, "attention_mask": np.arange(13) >= np.array([[0], [4]])}
    model = tiny_model(tmp_path / family, family)
    report = meshwright.check(model, inputs=inputs, grad=True, mesh="fsdp=2,tp=2,sp=2")
    names = [each["name"] for each in report["results"]]
    assert names[:2] == ["logits", "loss"]
    # A fused tensor is checked a range of rows at a time.
    tensors = {name.partition("[")[0] for name in names[2:]}
    trained = [name for name in tiny_weights(tiny_config(family)) if "correction_bias" not in name]
    assert tensors == {f"grad.{name}" for name in trained}
    for each in report["results"]:
        errors = each["error"], each["baseline_error"]
        # An expert that no token chose has a gradient of exactly 0.
        assert max(errors) < 1e-4 and (min(errors) > 0 or ".experts." in each["name"]), each


def test_rounding_shows_in_the_baseline_too(meshwright, tmp_path):
    report = meshwright.check(
        tiny_model(tmp_path / "llama"), length=24, grad=True, dtype="bf16", mesh="tp=2,sp=3"
    )
    for each in report["results"][2:]:
        assert each["baseline_error"] > 1e-3
        assert each["error"] < 3 * each["baseline_error"], each


ILL_CONDITIONED = """
    !x = tensor<8xf32>
    func.func @main(%x: !x {mw.axes = #mw.axes<length>}) -> tensor<f32> {
      %huge = arith.constant dense<1.0e9> : !x
      %large = arith.mulf %x, %huge : !x
      %wave = math.sin %large : !x
      %loss = mw.reduce sum %wave [0] : !x -> tensor<f32>
      return %loss : tensor<f32>
    }"""


def test_a_failure_that_the_baseline_shares_is_called_so(meshwright):
    text = meshwright("check", ILL_CONDITIONED, grad=True, mesh="sp=2", status=1).stdout
    assert "The baseline fails there too" in text
    assert "The first op that differs is math.sin" in text
    assert meshwright.check(ILL_CONDITIONED, grad=True, mesh="sp=2", dtype="f64", tolerance=1e-5)[
        "passed"
    ]


def test_a_gradient_that_is_zero_by_symmetry_passes(meshwright):
    program = """
        !x = tensor<3x7xf32>
        func.func @main(%x: !x, %shift: tensor<3xf32>) -> tensor<f32> {
          %shifts = mw.broadcast %shift [0] : tensor<3xf32> -> !x
          %moved = arith.addf %x, %shifts : !x
          %p = mw.softmax %moved along 1 : !x
          %terms = arith.mulf %p, %x : !x
          %loss = mw.reduce sum %terms [0, 1] : !x -> tensor<f32>
          return %loss : tensor<f32>
        }"""
    assert meshwright.check(program, grad=True)["results"][2]["error"] < 1e-6


def test_all_forms_that_the_mesh_allows_are_tabulated(meshwright):
    program = attention((1, 19, 4, 8), (1, 19, 2, 8), "causal")
    forms = meshwright.check(program, mesh="sp=4", attention="all")["forms"]
    assert {name: each["attention"][0]["form"] for name, each in forms.items()} == dict(
        zip(FORMS, FORMS, strict=True)
    )

    text = meshwright("check", program, mesh="sp=2", attention="all").stdout
    heading = next(line for line in text.splitlines() if line.endswith("allowed"))
    assert heading.split()[:-1] == [form for form in FORMS if form != "hybrid"]
    assert "hybrid      not checked: " in text


def test_one_form_that_fails_fails_the_check(meshwright):
    program = attention((1, 19, 4, 8), (1, 19, 2, 8), "causal")
    report = meshwright.check(program, attention="all", tolerance=1e-12, status=1)
    assert not report["passed"]
    assert report["forms"]["blockwise"]["first_difference"]["op"] == "mw.attention"
    assert "not_checked" in report["forms"]["ring"]


def test_a_shrunk_model_keeps_what_is_awkward(meshwright, tmp_path):
    model = write_folder(tmp_path / "mistral", MISTRAL_7B)
    flags = {"mesh": "tp=2,sp=4", "length": "128k", "grad": True}
    report = meshwright.check(model, shrink=True, **flags)
    sizes = {name: each["checked"] for name, each in report["shrunk"].items()}
    assert report["parameters"] < 10**6
    assert (sizes["heads"], sizes["kv_heads"]) == (32, 8)
    assert sizes["length"] % 4 != 0 and sizes["vocabulary"] % 2 == 1
    assert sizes["length"] / 4 < sizes["window"] < sizes["length"]
    assert sizes["last_position"] == 2**20 - 1

    real, small = meshwright.explain(model, **flags)["attention"][0], report["attention"][0]
    assert small["form"] == real["form"]
    assert small["block"] < sizes["length"] / 4


def test_learnt_positions_are_shrunk_to_the_end_of_their_table(meshwright, tmp_path):
    model = tiny_model(tmp_path / "gpt2", "gpt2", n_embd=96, n_layer=3)
    report = meshwright.check(model, shrink=True, mesh="sp=2")
    assert report["shrunk"]["last_position"]["checked"] == 255
    assert report["shrunk"]["width"] == {"real": 96, "checked": 48}


def test_what_cannot_be_checked_so_is_refused(meshwright, tmp_path):
    model = tiny_model(tmp_path / "llama")
    meshwright.fails(
        "check", ILL_CONDITIONED, shrink=True, match="--shrink needs a Hugging Face model"
    )
    meshwright.fails("check", ILL_CONDITIONED, attention="all", match="has no attention")
    meshwright.fails("run", model, attention="all", match="--attention cannot be 'all'")
    inputs = {"input_ids": random_tokens(1, 8)}
    meshwright.fails("check", model, shrink=True, inputs=inputs, match="--batch and --length")
    program = attention((1, 4, 2, 8), (1, 4, 2, 8))
    meshwright.fails("check", program, grad=True, match="must be a float scalar")
