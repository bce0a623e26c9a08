"""Programs that JAX prints give what JAX computes, on a mesh, with their attention rewritten."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from jax_programs import MESH, lower, normal

X, IDS = normal(6, 8), np.array([[5, 0, 2], [2, 2, -1]], np.int32)
FAMILIES = {
    "functions": lambda x, ids: (
        jax.nn.gelu(x, approximate=False),
        jax.nn.silu(x) + jax.nn.softplus(x),
        lax.erf_inv(jnp.tanh(x) * 0.9),
        jnp.arcsinh(x) + jnp.sign(x) * jnp.round(3 * x),
        jnp.clip(x, -0.5, 0.5).astype(jnp.bfloat16).astype(jnp.float32),
        ids // 2 + ids % 3,
    ),
    "reductions": lambda x, ids: (
        jnp.argmax(x, 0),
        jnp.argmin(x, 1),
        jnp.cumsum(x, 0),
        jnp.var(x, 1),
        jax.nn.logsumexp(x),
        jnp.all(x > -2, 1),
        lax.top_k(x, 3),
        jnp.sort(x, 0),
    ),
    "indexing": lambda x, ids: (
        x[ids],
        jnp.take_along_axis(x[:2], ids, 1),
        x.at[ids[1]].add(1.5),
        x.at[ids[0], ids[0]].set(7.0),
        jax.nn.one_hot(ids, 6),
        lax.dynamic_slice(x, (ids[0, 0], ids[0, 2]), (3, 4)),
        lax.dynamic_update_slice(x, x[:2, :3], (ids[0, 2], ids[0, 0])),
    ),
    "movement": lambda x, ids: (
        lax.pad(x, 2.0, [(1, -2, 1), (0, 3, 0)]),
        x[::-2, 1::3],
        jnp.roll(x, 3, 0),
        jnp.concatenate([x, x.T[:6, :2]], 1).reshape(4, 15),
        jnp.tril(x, 1),
    ),
    "windows": lambda x, ids: (
        lax.conv_general_dilated(x[None], normal(4, 6, 3), [2], "SAME"),
        lax.conv_general_dilated(x[None], normal(6, 1, 2), [1], [(1, 0)], feature_group_count=6),
        lax.reduce_window(x, -jnp.inf, lax.max, (2, 3), (2, 1), "VALID"),
    ),
    "control": lambda x, ids: (
        lax.scan(lambda sum, row: (sum * 0.5 + row, sum.max()), x[0], x),
        lax.fori_loop(0, 3, lambda i, y: jnp.sin(y) + i, x),
        lax.while_loop(lambda y: jnp.abs(y).sum() < 500, lambda y: y * 2, x),
        lax.cond(x[0, 0] > 0, jnp.exp, jnp.cos, x),
        lax.switch(ids[0, 2], [jnp.sin, jnp.cos, jnp.tanh], x),
    ),
    "random": lambda x, ids: (
        x * jax.random.bernoulli(jax.random.key(ids[0, 0]), 0.7, x.shape),
        jax.random.normal(jax.random.key(1), (5, 3)),
    ),
    "differentiated": lambda x, ids: jax.grad(
        lambda y: jax.nn.log_softmax(jnp.tanh(y @ y.T))[ids].sum()
    )(x),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_ops_on_a_mesh(same, family):
    assert same(FAMILIES[family], X, IDS, specs=[P("x", "y"), P()])["devices"] == 4


def test_every_way_of_printing_is_read(same):
    def function(x, w):
        return lax.with_sharding_constraint(jnp.tanh(x @ w), NamedSharding(MESH, P("y"))).sum(1)

    arguments, specs = (X, normal(8, 4)), [P("x", "y"), P("y")]
    lowered = lower(function, *arguments, specs=specs)
    jitted = jax.jit(function, in_shardings=[NamedSharding(MESH, spec) for spec in specs])
    texts = [
        lowered.compiler_ir().operation.get_asm(print_generic_op_form=True),
        jax.export.export(jitted)(*arguments).mlir_module(),
        lowered.as_text(debug_info=True),
    ]
    for text in texts:
        stats = same(function, *arguments, text=text)
    assert all("test_jax.py:" in each["location"] for each in stats["collectives"])


def attend(q, k, v, fill=-1e30, real=None):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1])
    seen = jnp.tril(jnp.ones(scores.shape[-2:], bool))
    seen = seen if real is None else seen & real[:, None, None]
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(jnp.where(seen, scores, fill)), v)


def by_hand(q, k, v):
    scores = 30 * jnp.tanh(jnp.einsum("bqhd,bkhd->hbkq", q * 0.3, k) / 30)
    scores += np.where(np.tri(q.shape[1]).T, 0, -np.inf).astype(np.float32)
    odds = jnp.exp(scores - scores.max(2, keepdims=True))
    return jnp.einsum("hbkq,bkhd->bqhd", odds / odds.sum(2, keepdims=True), v)


SPELLINGS = {
    "select": (attend, "causal"),
    "by hand": (by_hand, "causal"),
    "checkpoint": (jax.checkpoint(attend), "causal"),
    "repeat": (
        lambda q, k, v: attend(q, *(jnp.repeat(x[:, :, :2], 2, 2) for x in (k, v))),
        "causal",
    ),
    "library": (
        lambda q, k, v: jax.nn.dot_product_attention(
            q, k[:, :, :2], v[:, :, :2], is_causal=True, local_window_size=(4, 0)
        ),
        "causal, window 5",
    ),
    "scan": (
        lambda q, k, v: lax.scan(lambda x, _: (attend(x, k, v), None), q, length=2)[0],
        "causal",
    ),
}
QKV = [normal(2, 18, 4, 8) * scale for scale in (1, -0.7, 2)]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_attention_becomes_a_ring(same, spelling):
    function, mask = SPELLINGS[spelling]
    stats = same(function, *QKV, mesh="tp=2,sp=3", attention="ring")
    assert (stats["attentions_rewritten"], stats["attentions_missed"]) == (1, 0)
    assert stats["attention"][0]["mask"] == mask


def test_a_row_with_no_key_keeps_the_meaning_of_the_graph(meshwright):
    q, v = np.zeros((1, 4, 1, 1), np.float32), np.arange(4, dtype=np.float32).reshape(1, 4, 1, 1)
    real = np.array([[False, False, True, True]])
    text = lower(lambda q, v, real: attend(q, q, v, real=real), q, v, real).as_text()
    got = meshwright.run(text, inputs={"arg0": q, "arg1": v, "arg2": real}, mesh="sp=2")
    np.testing.assert_allclose(got["result0"].ravel(), [1.5, 1.5, 2, 2.5])


def test_differentiated_attention_is_recognised_in_text(same):
    gradients = jax.grad(lambda *qkv: (attend(*qkv) ** 2).sum(), (0, 1, 2))
    stats = same(gradients, *QKV, mesh="sp=2", attention="ring")
    assert [each["form"] for each in stats["attention"]] == ["ring"]


def test_a_bare_decoder_is_sharded_as_megatron_would(same, meshwright):
    def decoder(ids, table, qkv, out, up, down):
        x = table[ids]
        x += jnp.einsum("blhd,hde->ble", attend(*jnp.einsum("ble,tehd->tblhd", x, qkv)), out)
        return (x + jax.nn.gelu(x @ up) @ down) @ table.T

    weights = [normal(*shape) / 4 for shape in [(20, 8), (3, 8, 4, 6), (4, 6, 8), (8, 32), (32, 8)]]
    ids = np.arange(24, dtype=np.int32).reshape(2, 12) % 20
    stats = same(decoder, ids, *weights, mesh="dp=2,tp=2,sp=2")
    fired = {each["rule"].split()[0] for each in stats["rules"] if each["fired"]}
    assert {"batch", "length", "heads", "mlp", "vocab"} <= fired


def test_a_flag_names_the_axes_of_an_input(same, meshwright):
    stats = same(lambda x: x.sum(0), X, mesh="dp=2", axes="arg0=batch,_")
    assert [each["kind"] for each in stats["collectives"]] == ["all-reduce"]
    text = lower(jnp.sin, X).as_text()
    meshwright.fails("explain", text, axes="arg0=batch", match="needs 2 names")
    assert "--axes" in meshwright.explain(text, mesh="dp=2")["notes"][0]


def test_a_shift_sends_only_its_halo(same):
    stats = same(lambda x: x + jnp.pad(x, [(1, 0), (0, 0)])[:-1], normal(64, 8), specs=[P("x")])
    assert stats["sent_bytes_per_device"] <= 2 * 8 * 4


def test_unsupported_ops_are_listed_together(meshwright):
    def function(x):
        return (
            lax.linalg.triangular_solve(x, x),
            lax.rng_uniform(0.0, 1.0, (2,)),
            jnp.fft.rfft(x).real,
        )

    message = meshwright.fails("explain", lower(function, normal(4, 4)).as_text(), match="fft")
    assert "stablehlo.rng" in message


def test_a_truncated_or_endlessly_nested_file_is_refused(meshwright):
    text = lower(attend, *QKV).as_text()
    meshwright.fails("explain", text[: len(text) // 2], match="truncated")
    meshwright.fails("explain", "module {\n" * 1000, match="nested more than 256")


def test_a_result_number_cannot_exhaust_the_memory(meshwright):
    text = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x#2147483648 : tensor<f32> }"
    meshwright.fails("explain", f"{text}\n", match=":1:1: no op has a million results")
