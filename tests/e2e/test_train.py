"""The training step: its arithmetic, and that no mesh or micro-batching changes it."""

import math
import re

import numpy as np
import pytest
from tiny_models import random_tokens, tiny_config, tiny_model, tiny_weights, write_folder
from training import train

IGNORED = -100


def assert_close(got, expected, tolerance=2e-5):
    assert got.keys() == expected.keys()
    for name, wanted in expected.items():
        limit = tolerance * np.abs(wanted).max()
        np.testing.assert_allclose(got[name], wanted, rtol=0, atol=limit, err_msg=name)


def gradients_of(meshwright, model, inputs):
    outputs = meshwright.run(model, inputs=inputs, grad=True).outputs
    loss = float(outputs.pop("loss"))
    return loss, {name.removeprefix("grad."): each for name, each in outputs.items()}


def norm_of(gradients):
    return math.sqrt(sum(np.sum(each.astype(np.float64) ** 2) for each in gradients.values()))


def test_steps_are_those_of_adamw_with_a_tied_weight_on_dp_and_tp(meshwright, tmp_path):
    """Replicated gradients count once in the norm, and a tied weight has one state."""
    config = tiny_config(tie_word_embeddings=True, num_hidden_layers=1)
    weights, rows = tiny_weights(config), random_tokens(6, 9)
    model = write_folder(tmp_path / "model", config, weights)
    options = {"lr": 0.01, "weight_decay": 0.5, "clip": 0.25, "beta2": 0.9, "no_shuffle": True}
    got = train(
        meshwright, model, inputs={"input_ids": rows}, batch=2, steps=3, mesh="dp=2,tp=2", **options
    )

    state = {kind + name: 0 for kind in ["exp_avg.", "exp_avg_sq."] for name in weights}
    for step, line in enumerate(got.log, 1):
        write_folder(model, config, weights)
        batch = {"input_ids": rows[2 * step - 2 : 2 * step]}
        loss, gradients = gradients_of(meshwright, model, batch)
        norm = norm_of(gradients)
        assert norm > 0.25
        assert (line["step"], line["loss"], line["gradient_norm"]) == pytest.approx(
            (step, loss, norm), rel=2e-5
        )
        for name, gradient in gradients.items():
            clipped = gradient * 0.25 / norm
            mean = state["exp_avg." + name] = 0.9 * state["exp_avg." + name] + 0.1 * clipped
            square = 0.9 * state["exp_avg_sq." + name] + 0.1 * clipped**2
            state["exp_avg_sq." + name] = square
            stride = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.9**step)) + 1e-8)
            weights[name] = weights[name] * (0.995 if gradient.ndim > 1 else 1) - 0.01 * stride
    assert len(got.log) == 3
    assert_close(got.state, state, 1e-4)
    assert_close(got.weights, weights, 1e-4)
    assert re.search(r"step 3/3  loss \S+  gradient norm \S+  .* tokens/s  peak \d", got.stderr)


def test_the_loss_is_divided_once_over_shards_and_micro_batches(meshwright, tmp_path):
    model, ids = tiny_model(tmp_path / "model", num_hidden_layers=1), random_tokens(4, 8)
    labels = np.where(np.arange(8) <= np.array([[1], [3], [0], [7]]), ids, IGNORED)
    loss, gradients = gradients_of(meshwright, model, {"input_ids": ids, "labels": labels})

    # The second step has no target at all, and so only lets the moments fade.
    rows = {
        "input_ids": np.tile(ids, (2, 1)),
        "labels": np.concatenate([labels, np.full_like(labels, IGNORED)]),
    }
    options = {"batch": 4, "accumulate": 2, "mesh": "fsdp=2,sp=2", "no_shuffle": True}
    got = train(meshwright, model, inputs=rows, steps=2, **options)
    assert got["targets"] == [1 + 3 + 0 + 7, 0]
    assert got["loss"] == pytest.approx([loss, 0], rel=2e-6)
    assert got["gradient_norm"] == pytest.approx([norm_of(gradients), 0], rel=2e-5)
    means = {name: got.state["exp_avg." + name] for name in gradients}
    assert_close(means, {name: 0.09 * each for name, each in gradients.items()})


def test_neither_padding_nor_a_shard_boundary_enters_the_loss(meshwright, tmp_path):
    """With a head of zeros, the loss is ln 7 and only the head has a gradient."""
    config = tiny_config(vocab_size=7, num_hidden_layers=1)
    weights = tiny_weights(config)
    weights["lm_head.weight"][:] = 0
    model = write_folder(tmp_path / "model", config, weights)
    rows = {"input_ids": random_tokens(1, 8) % 7}
    got = train(meshwright, model, inputs=rows, steps=1, mesh="tp=4,sp=2")
    assert got["targets"] == [7]
    assert got["loss"] == pytest.approx([math.log(7)])
    head = got.state["exp_avg.lm_head.weight"] / 0.1
    assert got["gradient_norm"] == pytest.approx([np.linalg.norm(head)], rel=1e-5)


def test_rows_and_rates_follow_their_schedules(meshwright, tmp_path):
    """Row i has i + 1 targets, by which the log tells the rows apart."""
    ids = random_tokens(7, 8)
    rows = {
        "input_ids": ids,
        "labels": np.where(np.arange(8) <= np.arange(1, 8)[:, None], ids, IGNORED),
        "position_ids": np.arange(8)[None],
    }
    schedule = {"lr": 1e-3, "warmup": 4, "schedule": "cosine", "min_lr": 1e-4}
    model = tiny_model(tmp_path / "model", num_hidden_layers=1)
    got = train(meshwright, model, inputs=rows, steps=14, seed=3, **schedule)
    first, second = got["targets"][:7], got["targets"][7:]
    assert sorted(first) == sorted(second) == list(range(1, 8))
    assert len({tuple(first), tuple(second), tuple(sorted(first))}) == 3
    falling = 1e-4 + 9e-4 * (1 + np.cos(np.pi * np.arange(10) / 10)) / 2
    assert got["learning_rate"] == pytest.approx([0, 2.5e-4, 5e-4, 7.5e-4, *falling])


def test_dropout_depends_on_the_step_and_not_on_the_layout(meshwright, tmp_path):
    """No token occurs twice, so the embedding's gradient is 0 just where its output was dropped."""
    model, ids = tiny_model(tmp_path / "model"), np.arange(60).reshape(4, 15)
    options = {"inputs": {"input_ids": ids}, "batch": 4, "steps": 2, "no_shuffle": True}
    options |= {"dropout": 0.25, "lr": 0, "beta1": 0}
    alone = train(meshwright, model, remat="none", **options)
    spread = train(meshwright, model, mesh="dp=2,tp=2,sp=2", accumulate=2, remat="full", **options)
    assert spread["loss"] == pytest.approx(alone["loss"], rel=2e-6)
    assert_close(spread.state, alone.state)

    def dropped(moment):
        return alone.state[moment + ".model.embed_tokens.weight"][ids[:, :-1]] == 0

    assert dropped("exp_avg").mean() == pytest.approx(0.25, abs=0.04), "in the last step"
    assert dropped("exp_avg_sq").mean() == pytest.approx(0.25**2, abs=0.025), "in both steps"
    assert (dropped("exp_avg")[0] != dropped("exp_avg")[1]).any()


def test_dp_adds_up_gradients_once_a_step(meshwright, tmp_path):
    model = write_folder(tmp_path / "model", tiny_config())
    options = {"mode": "train", "mesh": "dp=2", "batch": 8, "length": 16}
    whole = meshwright.explain(model, **options)
    split = meshwright.explain(model, accumulate=4, **options)
    gradient_bytes = 4 * split["parameters"]
    assert gradient_bytes <= split["sent_bytes_per_device"] <= gradient_bytes + 64
    assert split["memory"]["activations"] < whole["memory"]["activations"]


def test_state_is_sharded_and_held_once(meshwright, tmp_path):
    """A square MLP gives weights of one shape and different shardings, of which none may move."""
    config = tiny_config(hidden_size=256, intermediate_size=256, vocab_size=64, num_hidden_layers=8)
    model = write_folder(tmp_path / "model", config)
    report = meshwright.explain(model, mode="train", mesh="fsdp=2,tp=2", batch=2, length=8)
    memory = report["memory"]
    assert memory["weights"] == pytest.approx(report["parameters"], rel=0.02)
    assert memory["optimizer"] == 2 * memory["weights"]
    # Beside the shards, no more than one of the 8 layers waits to be scattered over fsdp.
    assert 1 <= memory["gradients"] / memory["weights"] <= 1 + 2 / 8
    assert memory["activations"] < memory["weights"] / 2
    assert sum(memory.values()) == report["peak_bytes_per_device"]
    assert not [each for each in report["collectives"] if each["kind"] == "all-to-all"]


def test_master_weights_keep_steps_too_small_for_the_compute_type(meshwright, tmp_path):
    config = tiny_config(num_hidden_layers=1)
    weights = tiny_weights(config)
    model = write_folder(tmp_path / "model", config, weights)
    options = {"dtype": "bf16", "inputs": {"input_ids": random_tokens(1, 8)}}
    got = train(meshwright, model, steps=3, lr=1e-5, **options)
    moved = np.abs(got.weights["model.norm.weight"] - weights["model.norm.weight"])
    assert np.median(moved) == pytest.approx(3e-5, rel=0.05)

    predicted = meshwright.explain(model, mode="train", **options)
    assert got.stats["dtype"] == "bf16"
    for key in ["dtype", "parameters", "peak_bytes_per_device", "memory"]:
        assert got.stats[key] == predicted[key]


def test_an_overflow_under_loss_scaling_skips_the_step_on_all_devices(meshwright, tmp_path):
    """Only the first device's row has targets, and so only its gradients overflow."""
    model, ids = tiny_model(tmp_path / "model", num_hidden_layers=1), random_tokens(2, 8)
    rows = {"input_ids": ids, "labels": np.where([[True], [False]], ids, IGNORED)}
    options = {"dtype": "f16", "loss_scale": 2**20, "mesh": "dp=2", "no_shuffle": True}
    got = train(meshwright, model, inputs=rows, batch=2, steps=12, lr=1e-2, **options)
    skips = got["skipped"].index(False)
    assert skips > 0
    assert got["loss_scale"][: skips + 1] == [2 ** (20 - step) for step in range(skips + 1)]
    assert len(set(got["loss"][: skips + 1])) == 1
    assert got["loss"][-1] < got["loss"][0] - 0.5
    _, gradients = gradients_of(meshwright, model, rows)
    assert got["gradient_norm"][skips] == pytest.approx(norm_of(gradients), rel=0.01)


def test_a_step_that_is_not_finite_names_its_first_op(meshwright, tmp_path):
    config = tiny_config()
    weights = tiny_weights(config)
    weights["model.layers.1.self_attn.v_proj.weight"][3, 5] = np.nan
    meshwright.fails(
        "train",
        write_folder(tmp_path / "model", config, weights),
        inputs={"input_ids": random_tokens(1, 8)},
        steps=2,
        o=tmp_path / "out",
        status=1,
        match=r"step 1 is not finite.*mw.einsum at model.layers.1.self_attn.v_proj; "
        r"the weight 'model.layers.1.self_attn.v_proj.weight'",
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": None}, "needs --steps N"),
        ({"inputs": None}, "needs --inputs"),
        ({"batch": 4, "accumulate": 3}, "--accumulate 3 does not divide --batch 4"),
        ({"lr": "nan"}, "--lr: 'nan' is not a number"),
        ({"dropout": 1}, "--dropout: '1' is not a number from 0 to below 1"),
        ({"clip": 0}, "--clip 0"),
        ({"min_lr": 0}, "is for --schedule cosine"),
        ({"loss_scale": 8}, "is for --dtype f16"),
        ({"grad": True}, "contradicts --mode train"),
        ({"mesh": "td=2"}, "mesh axis 'td'"),
        ({"inputs": {"input_ids": np.array([[1, 2], [3, 61]])}}, r"holds 61 at \[1, 1\]"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(meshwright, tmp_path, options, message):
    good = {"inputs": {"input_ids": random_tokens(4, 8)}, "steps": 1, "o": tmp_path / "out"}
    meshwright.fails("train", tiny_model(tmp_path / "model"), match=message, **good | options)
    assert not (tmp_path / "out").exists()


def test_a_result_that_updates_an_argument_goes_on_from_run_to_run(meshwright):
    """The new value is partial as it is made, and must be settled into the argument's sharding."""
    program = """
      func.func @main(%sum: tensor<6xf32> {mw.sharding = #mw.sharding<[dp]>},
                      %x: tensor<4x6xf32> {mw.sharding = #mw.sharding<[tp], []>})
          -> (tensor<6xf32> {mw.updates = 0, mw.sharding = #mw.sharding<[tp]>}) {
        %columns = mw.reduce sum %x [0] : tensor<4x6xf32> -> tensor<6xf32>
        %next = arith.addf %sum, %columns : tensor<6xf32>
        return %next : tensor<6xf32>
      }"""
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    inputs = {"arg0": np.ones(6, np.float32), "arg1": x}
    got = meshwright.run(program, inputs=inputs, mesh="dp=2,tp=2", repeat=3)
    np.testing.assert_array_equal(got["result0"], 1 + 3 * x.sum(0))
