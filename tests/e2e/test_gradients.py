"""Faults that gradients and losses across devices are known for."""

import numpy as np
import pytest
from attention_programs import FORMS, NAMES, along_length, declare, forms_on, tensor
from tiny_models import random_tokens, tiny_config, tiny_model, tiny_weights, write_folder


def attention_loss(query_shape, key_shape, clauses="", dtype="f32", **operands):
    """The sum of an attention's result times `w`, which is therefore the result's gradient."""
    q, k = tensor(query_shape, dtype), tensor(key_shape, dtype)
    arguments, named = declare({"q": q, "k": k, "v": k, "w": q}, operands)
    return f"""
        func.func @main({arguments}) -> tensor<{dtype}> {{
          %o = mw.attention %q, %k, %v {clauses}{named} : {q}, {k}, {k} -> {q}
          %terms = arith.mulf %o, %w : {q}
          %loss = mw.reduce sum %terms [0, 1, 2, 3] : {q} -> tensor<{dtype}>
          return %loss : tensor<{dtype}>
        }}"""


@pytest.fixture
def gradients(meshwright, sp, form):
    """dQ, dK and dV of one attention, in the form and on the mesh of the test's parameters."""

    def run(q, k, v, w, clauses="", dtype="f32", **operands):
        operands = {name: np.array([row]) for name, row in operands.items()}
        done = meshwright.run(
            attention_loss(q.shape, k.shape, clauses, dtype, **operands),
            inputs={"q": q, "k": k, "v": v, "w": w, **operands},
            grad=True,
            mesh=f"sp={sp}",
            attention=form,
        )
        assert [each["form"] for each in done.stats["attention"]] == [form]
        return [done[f"grad.{name}"] for name in "qkv"]

    return run


def dense_gradients(q, k, v, w, seen):
    """The textbook's, where query i sees key j if `seen[i, j]`."""
    group, scale = q.shape[2] // k.shape[2], q.shape[3] ** -0.5
    keys, values = k.repeat(group, 2), v.repeat(group, 2)
    p = np.exp(scale * np.einsum("bqhd,bkhd->bhqk", q, keys)) * seen
    p /= np.maximum(p.sum(-1, keepdims=True), 1e-300)
    dp = np.einsum("bqhd,bkhd->bhqk", w, values)
    ds = scale * p * (dp - (p * dp).sum(-1, keepdims=True))
    dk, dv = np.einsum("bhqk,bqhd->bkhd", ds, q), np.einsum("bhqk,bqhd->bkhd", p, w)
    by_kv_head = (*k.shape[:3], group, -1)
    return (
        np.einsum("bhqk,bkhd->bqhd", ds, keys),
        dk.reshape(by_kv_head).sum(3),
        dv.reshape(by_kv_head).sum(3),
    )


@pytest.fixture
def expect_dense(gradients):
    def expect(seen, clauses="", heads=4, kv_heads=2, **operands):
        random = np.random.default_rng(0)
        q, w = random.normal(size=(2, 1, seen.shape[0], heads, 4))
        k, v = random.normal(size=(2, 1, seen.shape[1], kv_heads, 4))
        got = gradients(q, k, v, w, clauses, **operands)
        for name, a, b in zip("qkv", got, dense_gradients(q, k, v, w, seen), strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5, err_msg=f"grad.{name}")

    return expect


def causal(length):
    return np.tri(length, dtype=bool)


@pytest.mark.parametrize(("sp", "form"), [(3, "ring"), *forms_on(4)])
def test_the_backward_pass_matches_the_dense_one(expect_dense):
    expect_dense(causal(24), "causal")


@pytest.mark.parametrize(("sp", "form"), forms_on(4))
def test_documents_a_window_and_a_ragged_length_hold_backwards_too(expect_dense):
    ids = np.array([0] * 3 + [1] * 10)
    seen = causal(13) & ~np.tri(13, k=-5, dtype=bool) & (ids[:, None] == ids)
    expect_dense(seen, "causal window 5", documents=ids)


@pytest.mark.parametrize(("sp", "form"), [(4, "ring"), (4, "split-kv")])
def test_an_empty_shard_adds_no_gradient(expect_dense):
    expect_dense(np.ones((3, 3), bool))


@pytest.mark.parametrize(("sp", "form"), [(2, "ring"), (2, "split-kv")])
def test_fewer_queries_pass_gradients_to_the_keys_that_they_see(expect_dense):
    expect_dense(causal(5)[3:], "causal")


@pytest.mark.parametrize(("sp", "form"), [(4, "ring")])
def test_a_device_whose_keys_are_all_masked_still_passes_gradients_on(expect_dense):
    real = np.arange(8) >= 2
    expect_dense(np.tile(real, (8, 1)), padding=real)


@pytest.mark.parametrize(("heads", "kv_heads", "sp"), [(8, 2, 4), (9, 3, 2), (28, 4, 8)])
@pytest.mark.parametrize("form", ["ulysses"])
def test_a_kv_head_on_several_devices_gets_the_gradient_of_each(expect_dense, heads, kv_heads):
    expect_dense(causal(16), "causal", heads, kv_heads)


@pytest.mark.parametrize(("sp", "form"), forms_on(2))
def test_far_apart_scores_have_finite_gradients(gradients):
    ones, scores = along_length(np.ones((2, 2))), along_length([[0, 100], [100, 0]])
    dq, dk, dv = gradients(ones, scores, along_length([[1, 2], [2, 1]]), ones, "scale 0.5")
    np.testing.assert_allclose([dq, dk], 0, atol=1e-30)
    np.testing.assert_allclose(dv, along_length([[0, 2], [2, 0]]), atol=1e-30)


@pytest.mark.parametrize(
    ("sp", "form", "dtype"),
    [(*each, "f32") for each in forms_on(2)] + [(2, "ring", t) for t in ["f64", "bf16", "f16"]],
)
def test_pads_get_a_gradient_of_zero(gradients, dtype):
    q, v, ones = along_length(np.zeros(4)), along_length(range(4)), along_length(np.ones(4))
    dq, dk, dv = gradients(q, v, v, ones, "causal scale 1.0", dtype, padding=np.arange(4) >= 2)
    # The last row weighs keys 2 and 3 alike, and each element of them counts twice.
    np.testing.assert_array_equal(dq, along_length([0, 0, 0, 0.5]))
    np.testing.assert_array_equal(dk, 0)
    np.testing.assert_array_equal(dv, along_length([0, 0, 1.5, 0.5]))


SPELT_OUT = f"""
    !x = tensor<1x4x4x2xf32>
    !scores = tensor<1x4x4x4xf32>
    !places = tensor<1x4x4x4xi64>
    !mask = tensor<1x4x4x4xi1>
    func.func @main(%q: !x {{mw.axes = {NAMES}}}, %k: !x, %v: !x, %w: !x) -> tensor<f32> {{
      %products = mw.einsum "bqhd,bkhd->bhqk" %q, %k : !x, !x -> !scores
      %i = mw.iota 2 : !places
      %j = mw.iota 3 : !places
      %pads = arith.constant dense<2> : !places
      %causal = arith.cmpi sle, %j, %i : !places
      %unpadded = arith.cmpi sge, %j, %pads : !places
      %seen = arith.andi %causal, %unpadded : !mask
      %fill = arith.constant dense<-1.0e30> : !scores
      %s = arith.select %seen, %products, %fill : !mask, !scores
      %p = mw.softmax %s along 3 : !scores
      %o = mw.einsum "bhqk,bkhd->bqhd" %p, %v : !scores, !x -> !x
      %terms = arith.mulf %o, %w : !x
      %loss = mw.reduce sum %terms [0, 1, 2, 3] : !x -> tensor<f32>
      return %loss : tensor<f32>
    }}"""


def test_under_a_finite_fill_a_blind_row_has_the_gradient_of_the_graph(meshwright):
    report = meshwright.check(SPELT_OUT, grad=True, mesh="sp=2", attention="all")
    assert sum("results" in each for each in report["forms"].values()) == len(FORMS) - 1

    ones = along_length(np.ones(4))
    inputs = {"arg0": 0 * ones, "arg1": ones, "arg2": ones, "arg3": ones}
    done = meshwright.run(SPELT_OUT, inputs=inputs, grad=True, mesh="sp=2", attention="ring")
    np.testing.assert_allclose(done["grad.arg2"], along_length([0.5, 0.5, 2, 1]), atol=1e-6)


def test_an_added_fill_passes_a_blind_rows_gradient_to_its_scores(meshwright):
    added = SPELT_OUT.replace(
        "%s = arith.select %seen, %products, %fill : !mask, !scores",
        """%zero = arith.constant dense<0.0> : !scores
        %bias = arith.select %seen, %zero, %fill : !mask, !scores
        %s = arith.addf %products, %bias : !scores""",
    )
    report = meshwright.check(added, grad=True, mesh="sp=2", attention="all")
    assert sum("results" in each for each in report["forms"].values()) == len(FORMS) - 1
    assert np.abs(meshwright.run(added, grad=True, seed=1)["grad.arg0"][0, :2]).min() > 0


def test_the_error_of_gradients_does_not_grow_with_the_devices(meshwright):
    program = attention_loss((1, 256, 2, 16), (1, 256, 2, 16), dtype="bf16")
    report = meshwright.check(program, grad=True, mesh="sp=16", attention="ring")
    for result in report["results"][1:]:
        assert 0 < result["error"] < 1.25 * result["baseline_error"], result["name"]


def token_losses(logits, ids):
    """The loss of each prediction of the next token."""
    logits = logits[:, :-1].astype(np.float64)
    picked = np.take_along_axis(logits, ids[:, 1:, None], 2)[..., 0]
    return np.log(np.exp(logits).sum(-1)) - picked


def test_the_loss_is_the_mean_over_the_targets_of_all_shards(meshwright, tmp_path):
    model, ids = tiny_model(tmp_path / "llama"), random_tokens(2, 8)
    losses = token_losses(meshwright.run(model, inputs={"input_ids": ids})["logits"], ids)

    def with_targets(*places):
        labels = np.full_like(ids, -100)
        for place in places:
            labels[place] = ids[place]
        inputs = {"input_ids": ids, "labels": labels}
        return meshwright.run(model, inputs=inputs, grad=True, mesh="dp=2,sp=2").outputs

    one, three = [(0, 4)], [(1, 1), (1, 2), (1, 6)]
    first, rest, both = with_targets(*one), with_targets(*three), with_targets(*one, *three)
    assert both["loss"] == pytest.approx(np.mean([losses[b, i - 1] for b, i in one + three]), 1e-5)
    for name, value in both.items():
        np.testing.assert_allclose(value, (first[name] + 3 * rest[name]) / 4, atol=1e-5)
    for name, value in with_targets().items():
        np.testing.assert_array_equal(value, 0, err_msg=name)


@pytest.mark.parametrize("form", ["ring", "standard"])
def test_labels_are_shifted_across_the_ends_of_shards(meshwright, tmp_path, form):
    model, inputs = tiny_model(tmp_path / "llama"), {"input_ids": random_tokens(1, 8)}
    losses = token_losses(meshwright.run(model, inputs=inputs)["logits"], inputs["input_ids"])
    assert losses.size == 7
    done = meshwright.run(model, inputs=inputs, grad=True, mesh="sp=2", attention=form)
    assert done["loss"] == pytest.approx(losses.mean(), 1e-5)


def test_padding_columns_stay_out_of_the_loss(meshwright, tmp_path):
    config = tiny_config(vocab_size=7)
    weights = tiny_weights(config)
    weights["lm_head.weight"] *= 0
    model = write_folder(tmp_path / "llama", config, weights)
    done = meshwright.run(model, inputs={"input_ids": np.arange(7)[None]}, grad=True, mesh="tp=4")
    assert done["loss"] == pytest.approx(np.log(7), 1e-6)
    # The probabilities of the seven real columns add up to 1, as the target's does.
    head = done["grad.lm_head.weight"]
    assert abs(head.sum(0)).max() < 1e-5 * abs(head).max()


def test_a_tied_embedding_gets_both_parts_of_its_gradient(meshwright, tmp_path):
    embedding, config = "model.embed_tokens.weight", tiny_config(tie_word_embeddings=True)
    weights, inputs = tiny_weights(config), {"input_ids": random_tokens(2, 9)}
    tied = write_folder(tmp_path / "tied", config, weights)
    twice = weights | {"lm_head.weight": weights[embedding]}
    untied = write_folder(tmp_path / "untied", tiny_config(), twice)

    one = meshwright.run(tied, inputs=inputs, grad=True, mesh="dp=2,tp=2")
    two = meshwright.run(untied, inputs=inputs, grad=True)
    assert set(one.outputs) == {"loss"} | {f"grad.{name}" for name in weights}
    parts = two[f"grad.{embedding}"] + two["grad.lm_head.weight"]
    np.testing.assert_allclose(one[f"grad.{embedding}"], parts, atol=1e-5)


def test_a_replicated_weight_gets_its_gradient_once(meshwright):
    program = """
        !x = tensor<5xf32>
        func.func @main(%sharded: !x {mw.axes = #mw.axes<mlp>}, %gain: tensor<f32>) -> tensor<f32> {
          %gains = mw.broadcast %gain [] : tensor<f32> -> !x
          %terms = arith.mulf %sharded, %gains : !x
          %sum = mw.reduce sum %terms [0] : !x -> tensor<f32>
          %loss = arith.addf %sum, %gain : tensor<f32>
          return %loss : tensor<f32>
        }"""
    inputs = {"arg0": np.arange(5.0), "arg1": np.array(3.0)}
    done = meshwright.run(program, inputs=inputs, grad=True, mesh="tp=4")
    assert done["grad.arg0"].tolist() == [3] * 5
    assert done["grad.arg1"] == 10 + 1


def test_where_there_is_no_derivative_the_conventions_hold(meshwright):
    program = """
        !x = tensor<4xf32>
        !s = tensor<f32>
        func.func @main(%a: !x {mw.axes = #mw.axes<length>}, %b: !x, %c: !x, %d: !x,
                        %unused: !x) -> !s {
          %zero = arith.constant dense<0.0> : !x
          %largest = mw.reduce max %a [0] : !x -> !s
          %relu = arith.maximumf %b, %zero : !x
          %size = math.absf %c : !x
          %positive = arith.cmpf ogt, %d, %zero : !x
          %chosen = arith.select %positive, %d, %zero : tensor<4xi1>, !x
          %root = math.sqrt %chosen : !x
          %two = arith.addf %relu, %size : !x
          %three = arith.addf %two, %root : !x
          %sum = mw.reduce sum %three [0] : !x -> !s
          %loss = arith.addf %sum, %largest : !s
          return %loss : !s
        }"""
    x = np.array([-1.0, 0, 1, 1])
    done = meshwright.run(program, inputs={f"arg{i}": x for i in range(5)}, grad=True, mesh="sp=4")
    assert [done[f"grad.arg{i}"].tolist() for i in range(5)] == [
        [0, 0, 0.5, 0.5],
        [0, 0.5, 1, 1],
        [-1, 0, 1, 1],
        [0, 0, 0.5, 0.5],
        [0, 0, 0, 0],
    ]


def test_a_narrow_weight_sums_its_gradient_in_f32(meshwright):
    program = """
        !x = tensor<3001xbf16>
        func.func @main(%w: tensor<bf16>, %x: !x {mw.axes = #mw.axes<length>}) -> tensor<f32> {
          %all = mw.broadcast %w [] : tensor<bf16> -> !x
          %terms = arith.mulf %all, %x : !x
          %wide = arith.extf %terms : !x to tensor<3001xf32>
          %loss = mw.reduce sum %wide [0] : tensor<3001xf32> -> tensor<f32>
          return %loss : tensor<f32>
        }"""
    inputs = {"arg0": np.array(2.0), "arg1": np.ones(3001)}
    done = meshwright.run(program, inputs=inputs, grad=True, mesh="sp=2")
    assert done["grad.arg0"] == 3001
    np.testing.assert_array_equal(done["grad.arg1"], 2)
