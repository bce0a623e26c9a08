"""`shard_map`, with its collectives and their gradients, against JAX itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax_programs import assert_close, draw

RING = [(0, 1), (1, 2), (2, 3), (3, 0)]


def mesh_of(**sizes):
    return jax.sharding.Mesh(np.array(jax.devices()).reshape(*sizes.values()), tuple(sizes))


def ring_sum(x):
    def hop(carry, _):
        total, block = carry
        return (total + jnp.sin(block) * x, lax.ppermute(block, "x", RING)), None

    return lax.scan(hop, (0 * x, x), length=4)[0][0]


def own_slice(x):
    return lax.dynamic_slice_in_dim(lax.all_gather(x, "x", tiled=True), lax.axis_index("x"), 2)


BODIES = {
    "psum": (lambda x: lax.psum(x * x, "x"), P(), "all-reduce"),
    "pmean": (lambda x: x - lax.pmean(x, "x"), P("x"), "all-reduce"),
    "all_gather": (lambda x: lax.all_gather(x, "x", tiled=True) * x[0], P("x"), "all-gather"),
    "psum_scatter": (
        lambda x: lax.psum_scatter(x, "x", scatter_dimension=1, tiled=True),
        P(None, "x"),
        None,
    ),
    "all_to_all": (lambda x: lax.all_to_all(x, "x", 1, 0, tiled=True), P(None, "x"), "all-to-all"),
    "ring": (ring_sum, P("x"), "permute"),
    "shift": (lambda x: lax.ppermute(x, "x", RING[:3]), P("x"), None),
    "swap": (lambda x: lax.ppermute(x, "x", [(0, 2), (2, 0), (1, 3)]), P("x"), None),
    "own slice": (own_slice, P("x"), None),
    "branch": (lambda x: lax.cond(lax.axis_index("x") < 2, jnp.sin, jnp.cos, x), P("x"), None),
}


@pytest.mark.parametrize("name", BODIES)
def test_collectives_and_their_gradients(mw, name):
    body, spec, kind = BODIES[name]
    mapped = jax.shard_map(body, mesh=mesh_of(x=4), in_specs=P("x"), out_specs=spec)
    x, ours = draw(8, 12), mw.jit(mapped)
    assert_close(ours(x), jax.jit(mapped)(x))
    assert not kind or kind in [each["kind"] for each in ours.explain(x)["collectives"]]

    def loss(x):
        return jnp.sin(mapped(x)).sum()

    wanted = jax.jit(jax.grad(loss))(x)
    assert_close(jax.grad(mw.jit(loss))(x), wanted)
    assert_close(mw.compile(loss, [x], grad=True)(x)["grad.arg0"], wanted)


def test_a_region_that_is_manual_along_one_axis_of_two(mw):
    mesh = mesh_of(x=2, y=2)

    def layer(x, w):
        h = lax.with_sharding_constraint(jnp.tanh(x @ w), P(None, "y"))
        return lax.psum(h @ w.T, "x")

    mapped = jax.shard_map(
        layer, mesh=mesh, in_specs=(P("x"), P()), out_specs=P(), axis_names={"x"}
    )
    step = jax.value_and_grad(lambda x, w: jnp.square(mapped(x, w)).sum(), (0, 1))
    x, w = draw(8, 6), draw(6, 10, seed=1)
    assert_close(mw.jit(step)(x, w), jax.jit(step)(x, w))
    axes = {axis for each in mw.jit(step).explain(x, w)["collectives"] for axis in each["axes"]}
    assert axes == {"x", "y"}


def test_attention_inside_a_region_is_recognised(mw):
    def attend(x):
        return jax.nn.dot_product_attention(x, x, x, is_causal=True)

    spec, x = P(None, None, "x"), draw(1, 48, 8, 4)
    mapped = jax.shard_map(attend, mesh=mesh_of(x=4), in_specs=spec, out_specs=spec)
    ours = mw.jit(mapped, attention="blockwise")
    assert_close(ours(x), attend(x))
    assert ours.explain(x)["attention"] and not ours.explain(x)["collectives"]
