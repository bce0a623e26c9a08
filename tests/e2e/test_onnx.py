"""ONNX graphs give what the specification's reference evaluator does, and bad files are refused."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_programs import model_of


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture
def save(meshwright):
    def write(model, **options):
        path = meshwright.path() / "model.onnx"
        path.parent.mkdir()
        onnx.save(model, path, **options)
        return path

    return write


def expect_reference(got, model, inputs):
    for output, wanted in zip(
        model.graph.output, ReferenceEvaluator(model).run(None, inputs), strict=True
    ):
        np.testing.assert_allclose(got[output.name], wanted, atol=2e-5 * np.abs(wanted).max())


def block():
    """A layer as exporters write it: shapes are computed, and attention is spelt out."""
    graph = """block (int64[batch, sequence] ids) => (float[batch, sequence, 20] logits)
        <int64[2] heads = {4, 6}, int64[1] flat = {-1}, float low = {-3.4e38}, float zero = {0}> {
      x = Gather(table, ids)
      normed = LayerNormalization(x, gain)
      fused = MatMul(normed, qkv)
      q0, k0, v0 = Split<axis = 2, num_outputs = 3>(fused)
      tokens = Shape(ids)
      apart = Concat<axis = 0>(tokens, heads)
      q1 = Reshape(q0, apart)
      k1 = Reshape(k0, apart)
      v1 = Reshape(v0, apart)
      q = Transpose<perm = [0, 2, 1, 3]>(q1)
      k = Transpose<perm = [0, 2, 3, 1]>(k1)
      v = Transpose<perm = [0, 2, 1, 3]>(v1)
      scores = MatMul(q, k)
      length = Shape<start = 1>(ids)
      square = Concat<axis = 0>(length, length)
      full = Expand(low, square)
      one = Constant<value_int = 1>()
      bias = Trilu(full, one)
      masked = Add(scores, bias)
      odds = Softmax(masked)
      empty = IsNaN(odds)
      weights = Where(empty, zero, odds)
      mixed = MatMul(weights, v)
      back = Transpose<perm = [0, 2, 1, 3]>(mixed)
      together = Concat<axis = 0>(tokens, flat)
      joined = Reshape(back, together)
      change = MatMul(joined, out)
      y = Add(x, change)
      wide = MatMul(y, up)
      hidden = Gelu(wide)
      narrow = MatMul(hidden, down)
      z = Add(y, narrow)
      logits = MatMul(z, head)
    }"""
    shapes = {"table": (20, 8), "gain": (8,), "qkv": (8, 72), "out": (24, 8), "up": (8, 32)}
    shapes |= {"down": (32, 8), "head": (8, 20)}
    return model_of(graph, **{name: normal(*shape) / 3 for name, shape in shapes.items()})


IDS = {"ids": np.arange(26).reshape(2, 13) * 7 % 20}
EXTERNAL = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 128}


def test_an_exported_layer_is_sharded_without_annotations(meshwright, save):
    got = meshwright.run(save(block(), **EXTERNAL), inputs=IDS, mesh="tp=2,sp=2", attention="ring")
    expect_reference(got, block(), IDS)
    assert got.stats["attention"][0]["mask"] == "causal"
    fired = {each["rule"].split()[0] for each in got.stats["rules"] if each["fired"]}
    assert {"length", "heads", "mlp", "vocab"} <= fired


def test_imported_text_takes_its_weights_from_the_file(meshwright, save):
    path = save(block())
    text = meshwright("import", path, inputs=IDS).stdout
    expect_reference(meshwright.run(text, inputs=IDS, weights=path), block(), IDS)


def test_the_attention_and_rotary_ops(meshwright, save):
    model = model_of(
        """fused (float[2,4,9,8] q, float[2,2,9,8] k, float[2,2,9,8] v,
                  float[2,9,4] c, float[2,9,4] s) => (float[2,4,9,8] y) {
          turned = RotaryEmbedding(q, c, s)
          mixed = Attention<is_causal = 1, softcap = 3.0>(turned, k, v)
          y = RMSNormalization(mixed, gain)
        }""",
        gain=normal(8),
    )
    inputs = {"q": normal(2, 4, 9, 8), "k": normal(2, 2, 9, 8), "v": normal(2, 2, 9, 8) ** 2}
    inputs |= {"c": np.cos(normal(2, 9, 4)), "s": np.sin(normal(2, 9, 4))}
    got = meshwright.run(save(model), inputs=inputs, mesh="sp=3", attention="ring")
    expect_reference(got, model, inputs)


def test_a_pad_crops_before_it_wraps(meshwright, save):
    model = model_of("""padded (float[5] x) => (float[6] y) <int64[2] pads = {-2, 3}> {
        y = Pad<mode = "wrap">(x, pads) }""")
    got = meshwright.run(save(model), inputs={"x": np.arange(5, dtype=np.float32)})
    assert got["y"].tolist() == [2, 3, 4, 2, 3, 4]


def test_open_sizes_come_from_a_flag(meshwright, save):
    path = save(block())
    meshwright.fails("explain", path, match="--dim batch=N --dim sequence=N")
    report = meshwright.explain(path, batch=2, dim="sequence=64")
    assert report["attention"][0]["block"] == 64


def test_unsupported_ops_are_listed_together(meshwright, save):
    model = model_of("""odd (float[2, 2] x) => (float z) {
        a = NonZero(x) b = NonZero(x) z = Det(x) }""")
    message = meshwright.fails("explain", save(model), match="Det")
    assert "NonZero" in message and "2" in message


@pytest.mark.parametrize("location", ["../weights.bin", "link.bin", "ABSOLUTE"])
def test_external_data_cannot_leave_the_folder(meshwright, save, location):
    path = save(block(), **EXTERNAL)
    outside = (path.parent / "weights.bin").rename(path.parent.parent / "weights.bin")
    (path.parent / "link.bin").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = location.replace("ABSOLUTE", str(outside))
    path.write_bytes(model.SerializeToString())
    meshwright.fails("run", path, inputs=IDS, match="the model's folder")


@pytest.mark.parametrize("file", ["model.onnx", "weights.bin"])
def test_a_truncated_file_is_refused(meshwright, save, file):
    path = save(block(), **EXTERNAL)
    whole = (path.parent / file).read_bytes()
    (path.parent / file).write_bytes(whole[: len(whole) // 2])
    meshwright.fails("run", path, inputs=IDS, match="truncated")
