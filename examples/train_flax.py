"""Trains a Flax decoder on packed documents, with ring attention on four devices."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import meshwright

VOCABULARY, WIDTH, HEADS, LAYERS = 64, 32, 4, 2


def rope(x: Any, positions: Any) -> Any:
    half = x.shape[-1] // 2
    angles = positions[..., None, None] / 10_000 ** (jnp.arange(half) / half)
    (low, high), cos, sin = jnp.split(x, 2, -1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


class Layer(nn.Module):  # type: ignore[misc]
    @nn.compact
    def __call__(self, x: Any, positions: Any, documents: Any) -> tuple[Any, None]:
        h = nn.RMSNorm()(x)
        q, k, v = (nn.DenseGeneral((HEADS, WIDTH // HEADS), use_bias=False)(h) for _ in range(3))
        same_document = nn.make_attention_mask(documents, documents, jnp.equal)
        mask = nn.combine_masks(nn.make_causal_mask(documents), same_document)
        mixed = nn.dot_product_attention(rope(q, positions), rope(k, positions), v, mask=mask)
        x += nn.DenseGeneral(WIDTH, axis=(-2, -1))(mixed)
        x += nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH)(nn.RMSNorm()(x))))
        return nn.with_logical_constraint(x, ("batch", "length", "embed")), None


class Decoder(nn.Module):  # type: ignore[misc]
    @nn.compact
    def __call__(self, tokens: Any, positions: Any, documents: Any) -> Any:
        layers = nn.scan(
            nn.remat(Layer),
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=nn.broadcast,
            length=LAYERS,
        )
        x, _ = layers()(nn.Embed(VOCABULARY, WIDTH)(tokens), positions, documents)
        return nn.Dense(VOCABULARY)(nn.RMSNorm()(x))


OPTIMIZER = optax.chain(optax.clip_by_global_norm(1), optax.adamw(1e-2))


def batch_of(seed: int, length: int) -> Any:
    """Documents of 40 tokens, each of which counts on from a random one."""
    documents, positions = np.divmod(np.arange(length, dtype=np.int32)[None], 40)
    tokens = np.random.default_rng(seed).integers(VOCABULARY, size=length)[documents] + positions
    return (tokens % VOCABULARY, positions, documents), (tokens + 1) % VOCABULARY


def first_state() -> Any:
    weights = Decoder().init(jax.random.key(0), *batch_of(0, 8)[0])
    return weights, OPTIMIZER.init(weights)


def loss_of(weights: Any, batch: Any) -> Any:
    logits = Decoder().apply(weights, *batch[0])
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch[1]).mean()


def step(state: Any, batch: Any, loss_of: Callable[[Any, Any], Any] = loss_of) -> Any:
    weights, moments = state
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    updates, moments = OPTIMIZER.update(gradients, moments, weights)
    return (optax.apply_updates(weights, updates), moments), loss


if __name__ == "__main__":
    # In place of jax.jit. The donated state stays on the devices.
    on_a_ring = meshwright.jit(step, mesh="sp=4", attention="ring", donate_argnums=0)
    state = first_state()
    for index in range(20):
        state, loss = on_a_ring(state, batch_of(index, length=1024))
        print(f"step {index}: loss {loss:.3f}")
