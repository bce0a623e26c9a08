"""StableHLO's ops keep their meaning at the edges: order, rounding, ties, branches and effects."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.sharding import PartitionSpec as P
from jax_programs import jit, lower, named, normal

X = normal(6, 8)
SHARDED = [P("x", "y")]


def noted(stats, words):
    return sum(words in note for note in stats["notes"])


def compose(first, second):
    """Of affine maps: associative, and not commutative."""
    return first[0] * second[0], first[1] * second[0] + second[1]


def test_reductions_keep_the_order_of_their_operands(same):
    def function(a, b):
        pair, identity = (1 + a / 4, b), (np.float32(1), np.float32(0))
        return (
            lax.reduce(pair, identity, compose, [2]),
            lax.reduce(pair, identity, compose, [0, 2]),
            lax.reduce_window(pair, identity, compose, (2, 1, 3), (1, 1, 2), "SAME"),
        )

    same(function, normal(4, 2, 11), normal(4, 2, 11)[::-1], specs=[P("x", "y"), P()])


def test_the_gradient_of_max_pooling(same):
    def pooled(x):
        overlapping = lax.reduce_window(x, -jnp.inf, lax.max, (3, 2), (2, 1), "SAME")
        along_rows = lax.reduce_window(x, jnp.inf, lax.min, (1, 3), (1, 3), "VALID")
        return jnp.sin(overlapping).sum() + jnp.sin(along_rows).sum()

    same(jax.grad(pooled), np.round(X * 2) - 5, specs=SHARDED)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float16, jnp.bfloat16])
def test_reduce_precision_rounds_to_any_format(same, dtype):
    ties = [1.0625, 1.1875, 1.5, 2.5, 240, 248, 65519, 65520, 2**-6, 2**-7, 2**-14, 6e-5]
    spread = normal(48) * 10 ** np.linspace(-3, 5, 48)
    x = np.array([*ties, *spread, 0, -0.0, np.inf, np.nan], np.float32)
    formats = [(4, 3), (5, 2), (5, 10), (8, 7), (8, 10), (2, 1), (3, 30), (11, 52)]

    def function(x):
        return [lax.reduce_precision(x.astype(dtype), *bits).astype(x.dtype) for bits in formats]

    same(function, x, tolerance=0)


def test_reduce_precision_rounds_its_gradient(same):
    same.gradient(lambda x: (lax.reduce_precision(x, 5, 2) * X[::-1]).sum(), X, tolerance=0)


@pytest.mark.parametrize(
    "algorithm, mantissa_bits, note",
    [
        ("BF16_BF16_F32", 7, None),
        ("F16_F16_F32", 10, None),
        ("TF32_TF32_F32", 10, None),
        ("F32_F32_F32", 23, None),
        ("BF16_BF16_F32_X3", 23, "several passes"),
    ],
)
def test_a_dot_rounds_its_operands_as_its_algorithm_says(same, algorithm, mantissa_bits, note):
    def by_hand(x):
        x = lax.reduce_precision(x, 8, mantissa_bits)
        return x @ x.T

    traced = jax.jit(lambda x: jnp.dot(x, x.T, precision=algorithm)).trace(X)
    lowered = traced.lower(lowering_platforms=("cuda",))
    generic = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
    for text in (lowered.as_text(), generic):
        stats = same(by_hand, X, text=text, tolerance=1e-6)
        assert noted(stats, note or "algorithm") == (note is not None)


@pytest.mark.parametrize("encoding", ["a byte each", "a bit each", "one byte for all", "resource"])
def test_large_boolean_constants(meshwright, encoding):
    mask = np.ones((3, 37), bool) if encoding == "one byte for all" else normal(3, 37) > 0
    value = {
        "a byte each": f'dense<"0x{mask.tobytes().hex()}">',
        "a bit each": f'dense<"0x{np.packbits(mask, bitorder="little").tobytes().hex()}">',
        "one byte for all": 'dense<"0x01">',
        "resource": "dense_resource<mask>",
    }[encoding]
    text = f"""
      func.func @main(%x: tensor<3x37xi1>) -> tensor<3x37xi1> {{
        %mask = stablehlo.constant {value} : tensor<3x37xi1>
        %y = stablehlo.or %x, %mask : tensor<3x37xi1>
        return %y : tensor<3x37xi1>
      }}
      {{-# dialect_resources: {{ builtin: {{ mask: "0x01000000{mask.tobytes().hex()}" }} }} #-}}"""
    got = meshwright.run(text, inputs={"arg0": np.zeros_like(mask)})
    np.testing.assert_array_equal(got["result0"], mask)


REPEATED = np.array([5, 0, 2, 2, 9, 2, -1, 0], np.int32)


def test_scatters_with_any_combiner(same):
    def function(x, ids):
        small = (x * 40 + 100).astype(jnp.uint8)
        return (
            x.at[ids].multiply(normal(8, 8)),
            x.at[ids % 6, ids].divide(x[0]),
            x.at[:, ids].apply(lambda y: jnp.cos(y) * 2),
            x.at[1:3].multiply(x[:2]),
            small.at[ids].max(small[0]),
            ids.at[ids].multiply(ids),
        )

    same(function, X, REPEATED, specs=[P("x", "y"), P()])


def test_the_gradient_of_a_scattered_product(same):
    def function(x, ids):
        return jnp.sin(x.at[ids].multiply(1.5).at[::2].multiply(x[:3])).sum()

    same.gradient(function, X, REPEATED, specs=[P("x", "y"), P()])


AWKWARD = np.array(
    [[0, -0.0, np.nan, 1, -np.inf, 0, -np.nan, 1], [2, -0.0, 0, 2, -1, 0, 3, 2]], "f4"
)


def test_sorts_and_top_k_break_ties_as_jax_does(same, meshwright):
    def function(x, n):
        unsigned = n.astype(jnp.uint32)
        return (
            jnp.argsort(x),
            jnp.argsort(x, descending=True),
            lax.sort((n > 0, x, n), num_keys=2),
            jnp.argsort(unsigned),
            jnp.sort(unsigned, 0),
            lax.top_k(x, 5),
            lax.top_k(unsigned, 3),
            lax.approx_min_k(n * 1.0 + jnp.arange(8) / 16, 3),
        )

    arguments = AWKWARD, np.round(normal(2, 8) * 2).astype(np.int32)
    exported = jax.export.export(jit(function, SHARDED * 2))(*arguments).mlir_module()
    for text in (lower(function, *arguments, specs=SHARDED * 2).as_text(), exported):
        same(function, *arguments, text=text, tolerance=0)
        imported = meshwright("import", text).stdout
        assert "mw.scan" not in imported and imported.count("mw.top_k") == 3


def test_a_sharded_top_k_sends_only_each_devices_best(same):
    stats = same(lambda x: lax.top_k(x, 4), normal(2, 2048), specs=[P(None, ("x", "y"))])
    assert stats["sent_bytes_per_device"] < 2 * 2048 // 4


COMPARATORS = {
    "descending": (
        "%r = stablehlo.compare GT, %a, %b : (!f, !f) -> !i1",
        lambda x, n: (-x,),
    ),
    "mixed directions": (
        """%less = stablehlo.compare LT, %m, %n : (!n, !n) -> !i1
           %tied = stablehlo.compare EQ, %n, %m : (!n, !n) -> !i1
           %more = stablehlo.compare LT, %b, %a : (!f, !f) -> !i1
           %then = stablehlo.and %more, %tied : !i1
           %r = stablehlo.or %then, %less : !i1""",
        lambda x, n: (-x, n),
    ),
    "any function": (
        """%p = stablehlo.abs %a : !f
           %q = stablehlo.abs %b : !f
           %r = stablehlo.compare LT, %p, %q : (!f, !f) -> !i1""",
        lambda x, n: (np.abs(x),),
    ),
}


@pytest.mark.parametrize("name", COMPARATORS)
def test_comparators_that_jax_does_not_write(meshwright, name):
    body, keys = COMPARATORS[name]
    text = f"""
      !f = tensor<f32> !n = tensor<i32> !i1 = tensor<i1> !fs = tensor<13xf32> !ns = tensor<13xi32>
      func.func @main(%x: !fs, %y: !ns) -> (!fs, !ns) {{
        %sorted:2 = "stablehlo.sort"(%x, %y) <{{dimension = 0, is_stable = true}}> ({{
        ^bb0(%a: !f, %b: !f, %m: !n, %n: !n):
          {body}
          stablehlo.return %r : !i1
        }}) : (!fs, !ns) -> (!fs, !ns)
        return %sorted#0, %sorted#1 : !fs, !ns
      }}"""
    x, n = np.round(normal(13) * 2), np.arange(13, dtype=np.int32) * 5 % 3
    got, order = meshwright.run(text, inputs=named([x, n])), np.lexsort(keys(x, n))
    assert (got["result0"].tolist(), got["result1"].tolist()) == (
        x[order].tolist(),
        n[order].tolist(),
    )
    assert ("mw.sort" in meshwright("import", text).stdout) == (name != "any function")


@pytest.mark.parametrize("index", [-3, 0, 1, 2, 7])
def test_only_the_branch_that_is_taken_has_a_gradient(same, index):
    def function(x, index):
        x = lax.cond(index > 7, jnp.sqrt, lambda y: y * y - 1, x)
        return lax.switch(index, [jnp.sin, lambda y: y @ y.T @ y, jnp.tanh], x).sum()

    same.gradient(function, X, np.int32(index), specs=[P("x", "y"), P()])


def test_a_checkpoint_keeps_its_recomputation(same):
    def layer(x):
        return jnp.tanh(x @ x.T).sum()

    x = normal(32, 32) / 8
    kept, recomputed = (same(jax.value_and_grad(f), x) for f in (layer, jax.checkpoint(layer)))
    matmuls = [stats["flops_per_device"] // (2 * 32**3) for stats in (kept, recomputed)]
    assert matmuls == [3, 4]


FAR = np.array([-1e4, -200, -89, -20, -12, -1, 0, 1e-9, 1, 2, 12, 20, 89, 200, 1e4, 3], np.float32)
SATURATING = {
    "sigmoid": jax.nn.sigmoid,
    "silu": jax.nn.silu,
    "f16": lambda x: jax.nn.silu(x.astype(jnp.float16)).astype(x.dtype),
    "glu": lambda x: jax.nn.glu(jnp.concatenate([x, x])),
    "softplus": jax.nn.softplus,
    "log_sigmoid": jax.nn.log_sigmoid,
    "mish": jax.nn.mish,
    "gelu": jax.nn.gelu,
    "elu": lambda x: jax.nn.elu(x) + jax.nn.selu(x),
    "logaddexp": lambda x: jnp.logaddexp(jnp.sin(x) + jnp.where(x < 1, -jnp.inf, 0), x),
    "log1mexp": lambda x: jax.nn.log1mexp(x * x + 1e-9),
    "erf_inv": lambda x: lax.erf_inv(jnp.tanh(x) * 0.9),
    "gamma": lambda x: lax.lgamma(x * x + 1) / 1e5 + lax.digamma(x * x + 1),
    "sign": lambda x: jnp.sign(x) + x,
}


@pytest.mark.parametrize("name", SATURATING)
def test_gradients_are_finite_where_those_of_jax_are(same, name):
    tolerance = 4e-3 if name == "f16" else 2e-5
    same.gradient(lambda x: SATURATING[name](x).sum(), FAR, tolerance=tolerance)


def test_the_sigmoid_is_recognised_under_explicit_axes_and_in_an_export(same):
    def function(x):
        return (jax.nn.sigmoid(x) + jax.nn.sigmoid(-2 * x) + jnp.arcsinh(x)).sum()

    same.gradient(function, FAR, text=jax.export.export(jax.jit(function))(FAR).mlir_module())
    with jax.set_mesh(jax.make_mesh((4,), ("x",), axis_types=(jax.sharding.AxisType.Explicit,))):
        text = jax.jit(function).lower(jax.device_put(FAR, P("x"))).as_text()
    assert same.gradient(function, FAR, text=text)["devices"] == 4


@pytest.mark.parametrize("ordered", [False, True])
def test_callbacks_without_results_are_dropped_with_a_note(same, ordered):
    def step(total, row):
        jax.debug.print("{}", total, ordered=ordered)
        lax.cond(row[0] > 0, lambda: io_callback(print, None, row, ordered=ordered), lambda: None)
        return total + row, None

    text = lower(lambda x: lax.scan(step, x[0], x)[0], X).as_text(debug_info=True)
    stats = same(lambda x: x[0] + x.sum(0), X, text=text)
    assert noted(stats, "jax.debug.print") == noted(stats, "test_jax_semantics.py:") == 1


def test_a_callback_with_a_result_is_refused(meshwright):
    text = lower(lambda x: jax.pure_callback(np.sin, x, x), X).as_text()
    meshwright.fails("explain", text, match="python_cpu_callback")


def test_unsigned_arguments_and_results_are_marked(meshwright):
    text = lower(lambda x, y: (x + 1, y), np.uint32(7), np.int32(7)).as_text()
    assert meshwright("import", text).stdout.count("mw.unsigned = 32") == 2
