"""Loops, branches and the ops that direct differentiation, against results worked out in NumPy."""

import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(7, 4)).astype("f4")
W = np.random.default_rng(1).normal(size=(4, 4)).astype("f4")


def loss(body, arguments=""):
    """The sum of `%y`, which `body` computes from `%x` and `%w`. The rows of `%x` are sharded."""
    return f"""
        !x = tensor<7x4xf32>
        !w = tensor<4x4xf32>
        func.func @main(%x: !x {{mw.name = "x", mw.axes = #mw.axes<length, _>}},
                        %w: !w {{mw.name = "w", mw.axes = #mw.axes<_, mlp>}} {arguments})
            -> tensor<f32> {{
          {body}
          %loss = mw.reduce sum %y [0, 1] : !x -> tensor<f32>
          return %loss : tensor<f32>
        }}"""


def doubling(spelling, limit):
    return f"""
        %true = arith.constant dense<true> : tensor<i1>
        %zero = arith.constant dense<0> : tensor<i32>
        %one = arith.constant dense<1> : tensor<i32>
        %five = arith.constant dense<5> : tensor<i32>
        %done, %n, %y = {spelling} carry(%again = %true : tensor<i1>, %i = %zero : tensor<i32>,
                                         %c = %x : !x) {{
          %next = arith.addf %c, %c : !x
          %j = arith.addi %i, %one : tensor<i32>
          %more = arith.cmpi slt, %j, {limit} : tensor<i32>
          mw.yield %more, %j, %next : tensor<i1>, tensor<i32>, !x
        }}"""


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


@pytest.fixture
def gradients(meshwright, run_on_each_target):
    """Runs with `--grad` on a mesh, after the reference has agreed."""

    def run(program, **inputs):
        options = {"grad": True, "mesh": "tp=2,sp=2", "inputs": {"x": X, "w": W} | inputs}
        assert meshwright.check(program, **options)["passed"]
        return run_on_each_target(program, **options)

    return run


@pytest.mark.parametrize("spelling", ["mw.while", "mw.scan while"])
def test_a_loop_that_counts_is_differentiated(gradients, spelling):
    assert_close(gradients(loss(doubling(spelling, "%five")))["grad.x"], np.full_like(X, 32))


def test_a_loop_of_unknown_count_runs_but_is_not_differentiated(meshwright, run_on_each_target):
    program = loss(doubling("mw.while", "%count"), ', %count: tensor<i32> {mw.name = "count"}')
    inputs = {"x": X, "w": W, "count": np.int32(3)}
    assert_close(run_on_each_target(program, mesh="sp=2", inputs=inputs)["result0"], 8 * X.sum())
    meshwright.fails(
        "explain", program, grad=True, match=r"mlir:\d+:\d+: .*loop cannot be differentiated"
    )


def test_a_loop_of_unknown_count_may_make_a_constant_of_the_gradient(gradients):
    body = "%frozen = mw.stop_gradient %x : !x" + doubling("mw.while", "%count").replace(
        "%y =", "%scale ="
    ).replace("%c = %x", "%c = %frozen")
    program = loss(
        body + "%y = arith.mulf %scale, %x : !x", ', %count: tensor<i32> {mw.name = "count"}'
    )
    assert_close(gradients(program, count=np.int32(2))["grad.x"], 4 * X)


BRANCH = """
    %total = mw.reduce sum %x [0, 1] : !x -> tensor<f32>
    %zero = arith.constant dense<0.0> : tensor<f32>
    %positive = arith.cmpf ogt, %total, %zero : tensor<f32>
    %y = mw.if %positive -> !x {
      %root = math.sqrt %x : !x
      mw.yield %root : !x
    } else {
      %product = mw.einsum "le,em->lm" %x, %w : !x, !w -> !x
      mw.yield %product : !x
    }"""


def test_only_the_branch_that_is_taken_has_a_part_in_the_gradient(gradients):
    x = np.abs(X) + 1
    first, second = gradients(loss(BRANCH), x=x), gradients(loss(BRANCH), x=-x)
    assert_close(first["grad.x"], 0.5 / np.sqrt(x))
    assert not first["grad.w"].any()
    assert_close(second["grad.x"], np.ones_like(x) @ W.T)
    assert_close(second["grad.w"], -x.T @ np.ones_like(x))


@pytest.mark.parametrize("remat", ["none", "full"])
def test_branches_and_loops_nest(meshwright, remat):
    program = loss(
        """
        %y = mw.scan 3 carry(%c = %x : !x) slice(%skips = %flags : tensor<3xi1>) {
          %next = mw.if %skips -> !x {
            mw.yield %c : !x
          } else {
            %twice = mw.scan 2 carry(%d = %c : !x) {
              %product = mw.einsum "le,em->lm" %d, %w : !x, !w -> !x
              mw.yield %product : !x
            }
            mw.yield %twice : !x
          }
          mw.yield %next : !x
        }""",
        ', %flags: tensor<3xi1> {mw.name = "flags"}',
    )
    inputs = {"x": X, "w": W / 2, "flags": np.array([False, True, False])}
    options = {"grad": True, "mesh": "tp=2,sp=3", "remat": remat, "inputs": inputs}
    assert meshwright.check(program, **options)["passed"]
    expected = np.ones_like(X) @ np.linalg.matrix_power(W / 2, 4).T
    assert_close(meshwright.run(program, **options)["grad.x"], expected)


def test_a_custom_gradient_replaces_the_derived_one(meshwright, gradients):
    program = loss("""
        %rounded = math.roundeven %x : !x
        %through = mw.custom_gradient %rounded by %x : !x by !x {
        ^bb0(%dy: !x):
          %dx = arith.mulf %dy, %x : !x
          mw.yield %dx : !x
        }
        %y = arith.mulf %through, %through : !x""")
    assert_close(gradients(program)["grad.x"], 2 * np.round(X) * X)
    forward = meshwright.run(program, inputs={"x": X, "w": W})
    assert_close(forward["result0"], (np.round(X) ** 2).sum())


def test_a_remat_region_trades_arithmetic_for_the_same_gradient(meshwright, gradients):
    layers = """
        %h = mw.einsum "le,em->lm" %x, %w : !x, !w -> !x
        %t = math.tanh %h : !x
        %z = mw.einsum "lm,em->le" %t, %w : !x, !w -> !x"""
    plain = loss(layers.replace("%z", "%y"))
    recomputed = loss(f"%y = mw.remat -> !x {{ {layers} \n mw.yield %z : !x }}")
    expected = ((np.ones_like(X) @ W) * (1 - np.tanh(X @ W) ** 2)) @ W.T
    assert_close(gradients(recomputed)["grad.x"], expected)

    def flops(program, **options):
        return meshwright.explain(program, **options)["flops_per_device"]

    assert flops(recomputed) == flops(plain)
    assert flops(recomputed, grad=True) >= flops(plain, grad=True) + 2 * 7 * 4 * 4


def test_a_barrier_keeps_equal_work_apart(meshwright, gradients):
    def program(barrier):
        return loss(f"""
            %first = mw.einsum "le,em->lm" %x, %w : !x, !w -> !x
            %x2, %w2 = mw.barrier %x, %w : !x, !w
            %second = mw.einsum "le,em->lm" {"%x2, %w2" if barrier else "%x, %w"} : !x, !w -> !x
            %y = arith.mulf %first, %second : !x""")

    with_barrier, without = (meshwright.explain(program(each)) for each in (True, False))
    assert with_barrier["flops_per_device"] == without["flops_per_device"] + 2 * 7 * 4 * 4
    assert_close(gradients(program(True))["grad.x"], 2 * (X @ W) @ W.T)


@pytest.mark.parametrize(("element", "dtype"), [("f32", "f4"), ("f16", "f2")])
def test_the_logistic_function_has_a_finite_gradient(run_on_each_target, element, dtype):
    program = loss("%y = mw.logistic %x : !x").replace("f32", element)
    x = np.resize([-1e4, -100, -12, -1, 0, 2, 100], (7, 4)).astype(dtype)
    got = run_on_each_target(program, grad=True, inputs={"x": x, "w": W.astype(dtype)})["grad.x"]
    expected = (1 - np.tanh(x.astype("f8") / 2) ** 2) / 4
    np.testing.assert_allclose(got, expected, atol=2 * np.finfo(dtype).eps)
