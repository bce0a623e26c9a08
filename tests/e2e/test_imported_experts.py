"""JAX's ragged dots and attention sinks become the compiler's own ops, and keep their meaning."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P
from jax_programs import lower, normal

SIZES = np.array([9, 0, 17, 3, 1, 6], np.int32)


def squared_product(x, w, sizes):
    return jnp.square(jax.lax.ragged_dot(x, w, sizes)).sum()


@pytest.mark.parametrize("specs", [None, [P("x"), P("x", None, "y"), P()]])
@pytest.mark.parametrize("function", [jax.lax.ragged_dot, jax.grad(squared_product, (0, 1))])
def test_a_ragged_dot_gives_what_jax_gives(same, function, specs):
    same(function, normal(40, 12), normal(6, 12, 10), SIZES, specs=specs)


@pytest.mark.parametrize("platform", ["cpu", "tpu"])
@pytest.mark.parametrize(
    ("function", "products"), [(jax.lax.ragged_dot, 1), (jax.grad(squared_product, (0, 1)), 3)]
)
def test_a_ragged_dot_costs_one_product_for_each_row(meshwright, function, products, platform):
    arguments = normal(4096, 256), normal(64, 256, 128), np.full(64, 64, np.int32)
    text = jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
    assert meshwright.explain(text)["flops_per_device"] < 1.1 * products * 2 * 4096 * 256 * 128


@pytest.mark.parametrize("function", [jax.lax.ragged_dot, jax.grad(squared_product, (0, 1))])
def test_a_ragged_dot_that_was_lowered_for_a_tpu_gives_what_jax_gives(same, function):
    arguments = normal(40, 12), normal(6, 12, 10), SIZES
    text = jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()
    same(function, *arguments, text=text)


@pytest.mark.parametrize(
    ("shapes", "contracting", "batch", "ragged", "groups"),
    [
        ([(2, 9, 4), (3, 2, 4, 5), (2, 3)], ([2], [2]), ([0], [1]), 1, [0]),
        ([(4, 9), (5, 4, 3), (3,)], ([0], [1]), ([], []), 1, [2]),
        ([(2, 4, 9), (2, 9, 5), (2, 3)], ([2], [1]), ([0], [0]), 2, []),
        ([(9, 4, 6), (9, 6, 5), (3,)], ([2], [1]), ([0], [0]), 0, []),
    ],
)
def test_general_ragged_dots_give_what_jax_gives(same, shapes, contracting, batch, ragged, groups):
    numbers = jax.lax.RaggedDotDimensionNumbers((contracting, batch), [ragged], groups)
    sizes = np.resize(np.array([4, 0, 5, 1, 6, 2], np.int32), shapes[2])
    arguments = normal(*shapes[0]), normal(*shapes[1]), sizes

    def function(x, w, sizes):
        return jax.lax.ragged_dot_general(x, w, sizes, numbers)

    text = jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()
    same(function, *arguments, text=text)


def scores_of(q, k):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / 3
    return jnp.where(jnp.tri(q.shape[1], dtype=bool), scores, -jnp.inf)


def sink_as_a_column(sinks, q, k, v):
    scores = scores_of(q, k)
    column = jnp.broadcast_to(sinks[:, None, None], (*scores.shape[:3], 1))
    weights = jax.nn.softmax(jnp.concatenate([scores, column], -1))[..., :-1]
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


def sink_in_the_sum(sinks, q, k, v):
    scores, sinks = scores_of(q, k), sinks[:, None, None]
    largest = jnp.maximum(scores.max(-1, keepdims=True), sinks)
    terms = jnp.exp(scores - largest)
    weights = terms / (terms.sum(-1, keepdims=True) + jnp.exp(sinks - largest))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


ATTENTION = normal(4), normal(2, 24, 4, 8), normal(2, 24, 4, 8)[::-1], normal(2, 24, 4, 6)


@pytest.mark.parametrize("form", ["standard", "blockwise", "ring", "all-gather", "ulysses"])
@pytest.mark.parametrize("function", [sink_as_a_column, sink_in_the_sum])
def test_sinks_are_recognised_and_work_in_every_form(meshwright, same, function, form):
    specs = [P()] + [P(None, "x")] * 3 if form not in ("standard", "blockwise") else None
    same(function, *ATTENTION, specs=specs, attention=form)
    text = lower(lambda *x: jnp.square(function(*x)).sum(), *ATTENTION, specs=specs).as_text()
    assert meshwright.check(text, grad=True, attention=form)["attentions_rewritten"] == 1


@pytest.mark.parametrize("function", [sink_as_a_column, sink_in_the_sum])
def test_the_gradient_of_sinks_is_that_of_jax(same, function):
    same.gradient(lambda *x: jnp.square(function(*x)).sum(), *ATTENTION)
