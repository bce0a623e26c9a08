"""Training steps in JAX, which `jit` takes for each target."""

import jax
import jax.numpy as jnp
from jax_programs import draw


def attend(q, k, v, documents, cap=None):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / 4
    scores = cap * jnp.tanh(scores / cap) if cap else scores
    places = jnp.arange(q.shape[1])
    sees = (places[:, None] >= places) & (documents[:, :, None] == documents[:, None, :])
    weights = jax.nn.softmax(jnp.where(sees[:, None], scores, -1e30))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


ATTENTIONS = {
    "by hand": attend,
    "capped": lambda *operands: attend(*operands, cap=2.0),
    "grouped": lambda q, k, v, _: jax.nn.dot_product_attention(
        q, k[:, :, :2], v[:, :, :2], is_causal=True
    ),
    "window": lambda q, k, v, _: jax.nn.dot_product_attention(q, k, v, local_window_size=(9, 0)),
}


def stack_of(attention, wrap):
    def loss(weights, x, documents):
        def layer(x, w):
            q, k, v = jnp.einsum("ble,nehd->nblhd", x, w)
            return x + attention(q, k, v, documents).reshape(x.shape), None

        layer = jax.checkpoint(layer) if "checkpoint" in wrap else layer
        if "scan" in wrap:
            return jnp.square(jax.lax.scan(layer, x, weights)[0]).mean()
        return jnp.square(layer(layer(x, weights[0])[0], weights[1])[0]).mean()

    return jax.value_and_grad(loss)


def operands(length):
    return draw(2, 3, 16, 4, 4) / 4, draw(1, length, 16, seed=1), jnp.arange(length)[None] // 27


def descend(state, x):
    loss, gradient = jax.value_and_grad(lambda w: jnp.tanh(x @ w).sum())(state["w"])
    speed = 0.9 * state["speed"] + gradient
    return loss, {"w": state["w"] - 0.01 * speed, "speed": speed, "count": state["count"] + 1}


def first_state():
    return {"w": draw(8, 8), "speed": jnp.zeros((8, 8)), "count": jnp.zeros((), "uint32")}
