"""ONNX's branches, loops and TopK become the dialect's own ops, and keep their meaning."""

import numpy as np
import onnx
import pytest
from onnx import parser
from onnx.reference import ReferenceEvaluator

X = np.random.default_rng(0).standard_normal((4, 6), np.float32)

# For each: the graph, its inputs besides x, and the op that it must become.
GRAPHS = {
    "top k": (
        """g (float[4,6] x) => (float[4,2] a, int64[4,2] i, float[3,6] b, int64[3,6] j)
            <int64[1] two = {2}, int64[1] three = {3}> {
          tied = Round(x)
          a, i = TopK(tied, two)
          b, j = TopK<axis = 0, largest = 0>(x, three)
        }""",
        {},
        "mw.top_k",
    ),
    **{
        f"if {taken}": (
            """g (float[4,6] x, bool c) => (float[4,6] y, float[4,6] z) <float half = {0.5}> {
              y = If(c) <then_branch = a () => (float[4,6] p) { p = Mul(x, half) },
                         else_branch = b () => (float[4,6] q) { q = Softmax<axis = 0>(x) }>
              z = Add(y, half)
            }""",
            {"c": np.array(taken)},
            "mw.if",
        )
        for taken in (False, True)
    },
    "counted loop": (
        """g (float[4,6] x) => (float[4,6] y, float[3,1,6] rows) <int64 n = {3}, bool go = {1}> {
          y, rows = Loop(n, go, x) <body = b (int64 i, bool c, float[4,6] v)
              => (bool d, float[4,6] w, float[1,6] row) <int64[1] first = {0}> {
            d = Identity(c)
            at = Unsqueeze(i, first)
            row = Gather(v, at)
            sum = Add(v, row)
            w = Tanh(sum)
          }>
        }""",
        {},
        "mw.scan 3",
    ),
    **{
        f"while loop up to {limit}": (
            """g (float[4,6] x, int64 n) => (float[4,6] y) <bool go = {1}, float limit = {100}> {
              y = Loop(n, go, x) <body = b (int64 i, bool c, float[4,6] v)
                  => (bool d, float[4,6] w) {
                w = Add(v, v)
                largest = ReduceMax<keepdims = 0>(w)
                d = Less(largest, limit)
              }>
            }""",
            {"n": np.array(limit)},
            "mw.while",
        )
        for limit in (0, 2, 2**63 - 1)
    },
    "loop that grows": (
        """g (float[4,6] x, int64 n) => (float[16,6] y) <bool go = {1}> {
          y = Loop(n, go, x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
            d = Identity(c)
            more = Sin(v)
            w = Concat<axis = 0>(v, more)
          }>
        }""",
        {"n": np.array(2)},
        "mw.concat",
    ),
    "loop that fills a list": (
        """g (float[4,6] x) => (float[6,3] y) <int64 n = {3}, bool go = {1}> {
          none = SequenceEmpty()
          list = Loop(n, go, none) <body = b (int64 i, bool c, seq(float[6]) s)
              => (bool d, seq(float[6]) t) {
            d = Identity(c)
            row = Gather(x, i)
            t = SequenceInsert(s, row)
          }>
          y = ConcatFromSequence<axis = 1, new_axis = 1>(list)
        }""",
        {},
        "mw.concat",
    ),
    "scan": (
        """g (float[4,6] x, float[6] first) => (float[6] last, float[4,6] all) {
          last, all = Scan<num_scan_inputs = 1, body = b (float[6] s, float[6] row)
              => (float[6] t, float[6] u) {
            gate = Sigmoid(s)
            t = Mul(gate, row)
            u = Neg(t)
          }>(first, x)
        }""",
        {"first": X[0]},
        "mw.scan 4",
    ),
}


@pytest.fixture
def save(meshwright):
    def write(graph):
        path = meshwright.path(".onnx")
        onnx.save(parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}'), path)
        return path

    return write


def run_reference(path, inputs):
    return ReferenceEvaluator(str(path)).run(None, inputs)


def run_onnxruntime(path, inputs):
    import onnxruntime

    return onnxruntime.InferenceSession(path).run(None, inputs)


@pytest.mark.parametrize(
    "peer", [run_reference, pytest.param(run_onnxruntime, marks=pytest.mark.peers)]
)
@pytest.mark.parametrize("name", GRAPHS)
def test_on_a_mesh(meshwright, save, name, peer):
    graph, others, op = GRAPHS[name]
    path, inputs = save(graph), {"x": X} | others
    got = meshwright.run(path, inputs=inputs, mesh="dp=2,tp=2", axes="x=batch,mlp")
    for output, wanted in zip(onnx.load(path).graph.output, peer(path, inputs), strict=True):
        np.testing.assert_allclose(got[output.name].ravel(), wanted.ravel(), rtol=2e-5, atol=1e-6)
    assert op in meshwright("import", path, inputs=inputs).stdout


def test_a_scan_along_other_axes_and_backwards(meshwright, save):
    path = save("""g (float[4,6] x, float[4] zero) => (float[4] total, float[4,6] sums) {
      total, sums = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
          scan_output_axes = [-1], scan_output_directions = [1],
          body = b (float[4] s, float[4] column) => (float[4] t, float[4] u) {
        t = Add(s, column)
        u = Identity(t)
      }>(zero, x)
    }""")
    got = meshwright.run(path, inputs={"x": X, "zero": np.zeros(4, np.float32)})
    np.testing.assert_allclose(got["sums"], X[:, ::-1].cumsum(1)[:, ::-1], atol=1e-6)


def test_gradients_through_a_loop_a_branch_and_a_steep_sigmoid(meshwright, save):
    path = save("""g (float[4,6] x, bool root) => (float loss) <int64 n = {5}> {
      doubled = Loop(n, "", x) <body = b (int64 i, bool c, float[4,6] v) => (bool d, float[4,6] w) {
        d = Identity(c)
        w = Add(v, v)
      }>
      y = If(root) <then_branch = a () => (float[4,6] p) { p = Sqrt(doubled) },
                    else_branch = b () => (float[4,6] q) { q = Sigmoid(doubled) }>
      loss = ReduceSum<keepdims = 0>(y)
    }""")
    x = X * np.logspace(-2, 1, 6, dtype=np.float32)
    got = meshwright.run(path, inputs={"x": x, "root": np.array(False)}, grad=True)
    np.testing.assert_allclose(got["grad.x"], 8 / np.cosh(16 * x.astype(float)) ** 2, atol=1e-5)


def test_a_loop_whose_outputs_have_no_fixed_length_is_refused(meshwright, save):
    path = save("""g (float[80,80] x) => (float[80,80] y, float[?] all)
        <bool go = {1}, float top = {9}> {
      y, all = Loop("", go, x) <body = b (int64 i, bool c, float[80,80] v)
          => (bool d, float[80,80] w, float largest) {
        w = Add(v, v)
        largest = ReduceMax<keepdims = 0>(w)
        d = Less(largest, top)
      }>
    }""")
    meshwright.fails("explain", path, match="length that depends on its condition")
