"""`meshwright eval`, and the validation loss of `train`."""

import numpy as np
import pytest
from tiny_chat import chat_model
from tiny_models import random_tokens, tiny_model
from tiny_tokenizers import write_lines
from training import train


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {}),
        ("gemma2", {"mesh": "dp=2,tp=2,sp=2", "batch": 2}),
        ("mixtral", {"mesh": "ep=2,sp=3", "batch": 4, "token_block": 4}),
    ],
)
def test_the_loss_by_position_is_that_of_the_logits(meshwright, tmp_path, family, options):
    model, ids = tiny_model(tmp_path / "model", family), random_tokens(5, 21)
    labels = np.where(random_tokens(5, 21, seed=1) < 15, -100, ids)
    logits = meshwright.run(model, inputs={"input_ids": ids})["logits"][:, :-1].astype("f8")
    losses = (
        np.log(np.exp(logits).sum(-1)) - np.take_along_axis(logits, ids[:, 1:, None], -1)[..., 0]
    )
    is_target, positions = labels[:, 1:] >= 0, np.arange(1, 21)

    got = meshwright.evaluate(model, inputs={"input_ids": ids, "labels": labels}, **options)
    assert [each["first"] for each in got["by_position"]] == [1, 2, 4, 8, 16]
    for each in [got, *got["by_position"]]:
        counts = (
            is_target & (positions >= each.get("first", 0)) & (positions <= each.get("last", 99))
        )
        assert each["targets"] == counts.sum()
        assert each["loss"] == pytest.approx(losses[counts].mean(), rel=1e-5)
        assert each["perplexity"] == pytest.approx(np.exp(each["loss"]))


def test_the_logits_are_never_whole(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model", vocab_size=2**15, max_position_embeddings=4096)
    ids = random_tokens(1, 2048)
    assert meshwright.evaluate(model, inputs={"input_ids": ids}, memory="64MiB")["targets"] == 2047


def test_rows_without_a_target_are_refused(meshwright, tmp_path):
    inputs = {"input_ids": random_tokens(2, 8), "labels": np.full((2, 8), -100)}
    meshwright.fails(
        "eval", tiny_model(tmp_path / "model"), inputs=inputs, match="no token to predict"
    )


def test_run_prints_scalar_results(meshwright, tmp_path):
    model, ids = tiny_model(tmp_path / "model"), random_tokens(2, 8)
    inputs = {"input_ids": ids, "labels": ids}
    name, *_, value = meshwright("run", model, inputs=inputs).stdout.split()
    assert name.startswith("loss")
    assert float(value) == pytest.approx(meshwright.run(model, inputs=inputs)["loss"], rel=1e-5)


@pytest.mark.parametrize("options", [{"mesh": "fsdp=2,sp=2", "dropout": 0.2}, {"lora_rank": 2}])
def test_training_logs_the_loss_of_held_out_text_and_is_not_changed_by_it(
    meshwright, tmp_path, options
):
    model = tmp_path / "model"
    chat_model(model)
    data = write_lines(tmp_path / "train.jsonl", ["the class of Objects isn't x_1"] * 9)
    held_out = write_lines(tmp_path / "held.jsonl", ["the class of café", "x_1 == 7"] * 7)
    options = options | {"data": data, "length": 16, "batch": 2, "steps": 5, "lr": 1e-2}
    got = train(meshwright, model, eval_data=held_out, eval_every=2, **options)
    assert [line["step"] for line in got.log if "eval_loss" in line] == [2, 4, 5]
    assert got["loss"] == train(meshwright, model, **options)["loss"]
    tuned, adapter = (model, got.folder) if "lora_rank" in options else (got.folder, None)
    expected = meshwright.evaluate(tuned, adapter=adapter, data=held_out, length=16)
    assert got.log[-1]["eval_loss"] == pytest.approx(expected["loss"], rel=1e-5)
