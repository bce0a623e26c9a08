"""Faults that attention across devices is known for, in every form.

Most tests use the probe: with Q = 0 and V[j] = j, an output is the mean of the positions that its
row sees.
"""

import numpy as np
import pytest
from attention_programs import FORMS, NAMES, along_length, attention, forms_on
from tiny_models import random_tokens, tiny_model


@pytest.fixture
def attend(meshwright, sp, form):
    """Runs one attention in the form, and on the mesh, that the test has as parameters."""

    def run(q, k, v, clauses="", dtype="f32", **operands):
        operands = {name: np.array([row]) for name, row in operands.items()}
        done = meshwright.run(
            attention(q.shape, k.shape, clauses, dtype, **operands),
            inputs={"q": q, "k": k, "v": v, **operands},
            mesh=f"sp={sp}",
            attention=form,
        )
        assert [each["form"] for each in done.stats["attention"]] == [form]
        return done["result0"]

    return run


@pytest.fixture
def probe(attend):
    def expect(means, clauses="", keys=None, **rest):
        v = along_length(range(keys or len(means)))
        got = attend(along_length(np.zeros(len(means))), np.ones_like(v), v, clauses, **rest)
        np.testing.assert_allclose(got, along_length(means), atol=1e-6)

    return expect


def test_two_forms_are_two_programs(meshwright):
    program = attention((1, 64, 2, 8), (1, 64, 2, 8), "causal")
    standard = meshwright.check(program, mesh="sp=4", attention="standard")
    ring = meshwright.check(program, mesh="sp=4", attention="ring")
    assert [report["attention"][0]["form"] for report in (standard, ring)] == ["standard", "ring"]
    assert {each["kind"] for each in standard["collectives"]} == {"all-gather"}
    assert {each["kind"] for each in ring["collectives"]} == {"permute"}
    # Keys and values, of 16 x 2 x 8 floats, make three hops each.
    assert ring["sent_bytes_per_device"] == 2 * 3 * 16 * 2 * 8 * 4


@pytest.mark.parametrize(("sp", "form"), forms_on(2))
def test_blocks_are_merged_before_they_are_rounded(attend):
    zeros = along_length(np.zeros(4))
    assert (attend(zeros, zeros, along_length([256, 1, -256, 0]), dtype="bf16") == 0.25).all()


@pytest.mark.parametrize("form", ["ring", "split-kv"])
def test_the_error_does_not_grow_with_the_devices(meshwright, form):
    program = attention((1, 256, 2, 16), (1, 256, 2, 16), dtype="bf16")
    alone = meshwright.check(program)["results"][0]["error"]
    spread = meshwright.check(program, mesh="sp=16", attention=form)["results"][0]["error"]
    assert 0 < spread < 1.25 * alone


@pytest.mark.parametrize(("sp", "form"), forms_on(2))
def test_the_merge_does_not_overflow(attend):
    scores, values = [[0, 100], [100, 0]], [[1, 2], [2, 1]]
    q = along_length(np.ones((2, 2)))
    assert (attend(q, along_length(scores), along_length(values), "scale 0.5") == 2).all()


@pytest.mark.parametrize("dtype", ["f64", "f32", "bf16", "f16"])
@pytest.mark.parametrize(("sp", "form"), forms_on(2))
def test_a_row_that_sees_no_key_gives_zero(probe, dtype):
    probe([0, 0, 2, 2.5], "causal", dtype=dtype, padding=[False, False, True, True])


SPELT_OUT = f"""
    !x = tensor<1x4x4x2xf32>
    !scores = tensor<1x4x4x4xf32>
    !places = tensor<1x4x4x4xi64>
    !mask = tensor<1x4x4x4xi1>
    func.func @main(%q: !x {{mw.axes = {NAMES}}}, %k: !x, %v: !x, %real: tensor<4xi1>) -> !x {{
      %products = mw.einsum "bqhd,bkhd->bhqk" %q, %k : !x, !x -> !scores
      %i = mw.iota 2 : !places
      %j = mw.iota 3 : !places
      %causal = arith.cmpi sle, %j, %i : !places
      %unpadded = mw.broadcast %real [3] : tensor<4xi1> -> !mask
      %seen = arith.andi %causal, %unpadded : !mask
      %fill = arith.constant dense<-1.0e30> : !scores
      %s = arith.select %seen, %products, %fill : !mask, !scores
      %p = mw.softmax %s along 3 : !scores
      %o = mw.einsum "bhqk,bkhd->bqhd" %p, %v : !scores, !x -> !x
      return %o : !x
    }}"""


@pytest.mark.parametrize(("sp", "form"), forms_on(2))
def test_under_a_finite_fill_such_a_row_keeps_the_meaning_of_the_graph(meshwright, sp, form):
    zeros = along_length(np.zeros(4))
    inputs = {"arg0": zeros, "arg1": zeros, "arg2": along_length(range(4))}
    inputs["arg3"] = np.array([False, False, True, True])
    done = meshwright.run(SPELT_OUT, inputs=inputs, mesh=f"sp={sp}", attention=form)
    np.testing.assert_allclose(done["result0"], along_length([1.5, 1.5, 2, 2.5]), atol=1e-6)


@pytest.mark.parametrize(
    ("length", "sp", "form"),
    [(length, *rest) for length, sp in [(7, 2), (9, 2), (3, 4)] for rest in forms_on(sp)],
)
def test_a_ragged_length_loses_no_key_and_gains_none(probe, length):
    probe([(length - 1) / 2] * length)


@pytest.mark.parametrize(("sp", "form"), forms_on(2, 4))
def test_packed_documents_do_not_see_each_other(probe):
    probe([0, 0.5, 1, 3, 3.5, 4, 4.5, 5], "causal", documents=[0] * 3 + [1] * 5)


@pytest.mark.parametrize(("sp", "form"), forms_on(4))
def test_a_window_reaches_across_shards(probe):
    probe([0, 0.5, 1, 2, 3, 4, 5, 6], "causal window 3")


@pytest.mark.parametrize(
    ("sp", "form"), [x for x in forms_on(2) if x[1] not in ("halo", "striped")]
)
def test_fewer_queries_are_aligned_with_the_last_keys(probe):
    probe([1.5, 2], "causal", keys=5)


@pytest.mark.parametrize(("sp", "form"), [(2, "ring")])
def test_prefill_in_pieces_equals_prefill_at_once(attend):
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 11, 2, 4))
    pieces = [attend(q[:, a:b], k[:, :b], v[:, :b], "causal") for a, b in [(0, 6), (6, 11)]]
    np.testing.assert_allclose(np.hstack(pieces), attend(q, k, v, "causal"), atol=1e-6)


@pytest.mark.parametrize(("sp", "form"), forms_on(4))
def test_a_device_whose_keys_are_all_masked_still_takes_part(probe):
    probe([4.5] * 8, padding=[False] * 2 + [True] * 6)


@pytest.mark.parametrize("form", FORMS)
def test_all_clauses_work_together(meshwright, form):
    rows = np.zeros((2, 37), int)
    program = attention(
        (2, 37, 6, 8),
        (2, 37, 2, 8),
        "causal window 21 softcap 3.0",
        padding=rows.astype(bool),
        documents=rows,
    )
    assert meshwright.check(program, mesh="sp=4", attention=form, block=4)["passed"]


@pytest.mark.parametrize(("heads", "kv_heads", "devices"), [(8, 2, 4), (9, 3, 2), (28, 4, 8)])
@pytest.mark.parametrize(("axis", "form"), [("tp", "blockwise"), ("sp", "ulysses")])
def test_kv_heads_need_not_divide_among_devices(meshwright, heads, kv_heads, devices, axis, form):
    program = attention((1, 16, heads, 4), (1, 16, kv_heads, 4), "causal")
    report = meshwright.check(program, mesh=f"{axis}={devices}", attention=form)
    assert f"[{axis}" in report["attention"][0]["layout"]


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_positions_follow_their_tokens_into_zigzag_order(meshwright, tmp_path, family):
    model, ids = tiny_model(tmp_path / family, family), random_tokens(1, 8)
    inputs = {"input_ids": ids, "position_ids": np.array([[0, 1, 2, 0, 1, 2, 3, 4]])}
    packed = meshwright.run(model, inputs=inputs, mesh="sp=2", attention="ring")
    assert "queries on [sp zigzag]" in packed.stats["attention"][0]["layout"]

    # What follows the first document cannot change its logits.
    apart = meshwright.run(model, inputs={"input_ids": np.vstack([ids[:, :5], ids[:, 3:]])})
    expected = np.vstack([apart["logits"][0, :3], apart["logits"][1]])
    np.testing.assert_allclose(packed["logits"][0], expected, atol=2e-5)


def test_rope_is_as_exact_at_a_million_as_at_the_start(meshwright, tmp_path):
    model = tiny_model(tmp_path / "llama", head_dim=128, rope_theta=5e7, num_hidden_layers=1)
    positions = np.arange(8) + np.array([[1], [2**20 - 8]])
    inputs = {"input_ids": random_tokens(1, 8).repeat(2, 0), "position_ids": positions}
    near, far = meshwright.run(model, inputs=inputs)["logits"]
    np.testing.assert_allclose(far, near, atol=5e-5)


@pytest.mark.parametrize("sp", [2, 3])
def test_a_ring_of_large_blocks_finishes_beside_a_gather(meshwright, sp):
    program = f"""
        !x = tensor<2x6144x4x64xf32>
        !w = tensor<4x64x256xf32>
        !ids = tensor<2x6144xi64>
        !y = tensor<2x6144x256xf32>
        func.func @main(%x: !x {{mw.axes = {NAMES}}},
                        %w: !w {{mw.axes = #mw.axes<heads, kv, embed>}}, %ids: !ids) -> !y {{
          %o = mw.attention %x, %x, %x documents(%ids : !ids) : !x, !x, !x -> !x
          %y = mw.einsum "blhd,hde->ble" %o, %w : !x, !w -> !y
          return %y : !y
        }}"""
    x = np.random.default_rng(0).random((2, 6144, 4, 64), np.float32)
    inputs = {"arg0": x, "arg1": np.eye(256, dtype=np.float32).reshape(4, 64, 256)}
    inputs["arg2"] = np.tile(np.arange(6144), (2, 1))  # Each token sees only itself.
    done = meshwright.run(
        program, inputs=inputs, mesh=f"fsdp=2,sp={sp}", attention="ring", threads=1
    )
    assert {each["kind"] for each in done.stats["collectives"]} >= {"permute", "all-gather"}
    np.testing.assert_allclose(done["result0"], x.reshape(2, 6144, 256), atol=1e-6)
