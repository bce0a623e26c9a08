"""`mw.sort` and `mw.top_k`, against NumPy's stable sort."""

import numpy as np
import pytest

ELEMENTS = {"f16": "f2", "f32": "f4", "f64": "f8", "i8": "i1", "i64": "i8"}


def awkward(shape, element):
    """Many ties, and the values at which orders differ."""
    dtype = np.dtype(ELEMENTS[element])
    if dtype.kind == "f":
        odd = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0, np.finfo(dtype).smallest_subnormal]
    else:
        odd = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    return np.random.default_rng(0).choice(np.array([*odd, *range(-3, 4)], dtype), shape)


def stable_order(x, axis, descending):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def top_k(size, k, element, sharding, option=""):
    x, best, ids = f"tensor<{size}x4x{element}>", f"tensor<{k}x4x{element}>", f"tensor<{k}x4xi32>"
    return f"""
        func.func @main(%x: {x} {{mw.sharding = #mw.sharding<{sharding}>}}) -> ({best}, {ids}) {{
          %best, %ids = mw.top_k %x along 0 {option} : {x} -> {best}, {ids}
          return %best, %ids : {best}, {ids}
        }}"""


@pytest.mark.parametrize(
    ("element", "sharding", "size", "k", "option"),
    [
        ("f32", "[tp], [dp]", 100, 5, ""),
        ("f32", "[tp zigzag, dp], []", 203, 7, "smallest"),
        ("f16", "[], [tp]", 20, 20, ""),
        ("f64", "[tp], []", 10, 9, "smallest"),
        ("i8", "[dp, tp], []", 127, 2, ""),
        ("i64", "[tp], []", 50, 8, "smallest"),
    ],
)
def test_top_k(meshwright, run_on_each_target, element, sharding, size, k, option):
    x = awkward((size, 4), element)
    program = top_k(size, k, element, sharding, option)
    options = {"mesh": "dp=2,tp=3", "inputs": {"arg0": x}}
    run = run_on_each_target(program, **options)
    order = stable_order(x, 0, descending=not option)[:k]
    np.testing.assert_equal(run["result1"], order)
    np.testing.assert_equal(run["result0"], np.take_along_axis(x, order, 0))
    assert meshwright.check(program, **options)["passed"]


def test_a_sharded_top_k_sends_only_each_devices_best(meshwright):
    report = meshwright.explain(top_k(32768, 8, "f32", "[tp], []"), mesh="tp=4")
    assert report["sent_bytes_per_device"] == 3 * 8 * 4 * (4 + 4)


def sort(sharding, options):
    return f"""
        !i = tensor<8x30xi8>
        !f = tensor<8x30xf32>
        func.func @main(%major: !i {{mw.sharding = #mw.sharding<{sharding}>}},
                        %minor: !f, %rest: !f) -> (!i, !f, !f) {{
          %sorted:3 = mw.sort %major, %minor, %rest along 1 {options} : !i, !f, !f
          return %sorted#0, %sorted#1, %sorted#2 : !i, !f, !f
        }}"""


@pytest.mark.parametrize(
    ("sharding", "keys", "descending"),
    [("[tp], []", 1, False), ("[], [tp]", 2, True), ("[dp], [tp zigzag]", 2, False)],
)
def test_sort(meshwright, run_on_each_target, sharding, keys, descending):
    operands = [awkward((8, 30), "i8"), awkward((30, 8), "f32").T, np.arange(240.0).reshape(8, 30)]
    inputs = {f"arg{n}": x.astype("f4") if n else x for n, x in enumerate(operands)}
    program = sort(sharding, f"keys {keys} {'descending' * descending}")
    run = run_on_each_target(program, mesh="dp=2,tp=4", inputs=inputs)
    for key in reversed(range(keys)):
        order = stable_order(operands[key], 1, descending)
        operands = [np.take_along_axis(x, order, 1) for x in operands]
    for number, expected in enumerate(operands):
        np.testing.assert_equal(run[f"result{number}"], expected)
    assert meshwright.check(program, mesh="dp=2,tp=4", inputs=inputs)["passed"]


def test_a_sort_needs_no_gather_while_another_dimension_can_be_sharded(meshwright):
    def kinds(sharding):
        report = meshwright.explain(sort(sharding, ""), mesh="tp=4")
        return {collective["kind"] for collective in report["collectives"]}

    assert kinds("[tp], []") == set()
    assert kinds("[], [tp]") == {"all-to-all"}


def test_gradients_go_back_to_where_the_elements_came_from(meshwright, run_on_each_target):
    program = """
        !x = tensor<3x40xf32>
        !k = tensor<3x2xf32>
        func.func @main(%x: !x {mw.sharding = #mw.sharding<[], [tp]>}, %w: !x) -> tensor<f32> {
          %sorted = mw.sort %x along 1 : !x
          %weighted = arith.mulf %sorted, %w : !x
          %first = mw.reduce sum %weighted [0, 1] : !x -> tensor<f32>
          %best, %ids = mw.top_k %x along 1 : !x -> !k, tensor<3x2xi64>
          %second = mw.reduce sum %best [0, 1] : !k -> tensor<f32>
          %loss = arith.addf %first, %second : tensor<f32>
          return %loss : tensor<f32>
        }"""
    x, w = np.random.default_rng(0).normal(size=(2, 3, 40)).astype("f4")
    options = {"grad": True, "mesh": "tp=3", "inputs": {"arg0": x, "arg1": w}}
    ranks = np.argsort(np.argsort(x, 1), 1)
    expected = np.take_along_axis(w, ranks, 1) + (ranks >= 38)
    np.testing.assert_allclose(run_on_each_target(program, **options)["grad.arg0"], expected, 1e-6)
    assert meshwright.check(program, **options)["passed"]
