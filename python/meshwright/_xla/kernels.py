"""JAX's fused attention kernels, for the tiles that a mask leaves whole.

Queries are [batch, head, group, query, size], and keys and values [batch, head, key, size]. A row's
statistics are like the queries, with size 1. Results are f32. codegen/xla/FusedKernels.cpp says
which kernel takes which attention.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax.numpy as jnp

Array = Any


def _widened(*arrays: Array) -> list[Array]:
    return [each.astype(jnp.float32) for each in arrays]


def _tpu_block(size: int) -> int:
    return math.gcd(size, 512)


@contextlib.contextmanager
def _tpu_kernels(interpret: bool) -> Iterator[Any]:
    """These kernels have no parameter for the interpreter."""
    from jax.experimental import pallas
    from jax.experimental.pallas.ops.tpu import flash_attention

    with mock.patch.object(
        pallas, "pallas_call", functools.partial(pallas.pallas_call, interpret=interpret)
    ):
        yield flash_attention


def _as_rows(x: Array) -> Array:
    """Without a mask, a group's queries are just more rows."""
    return x.reshape(*x.shape[:2], -1, x.shape[-1])


def _tpu_forward(q: Array, k: Array, v: Array, *, scale: float, interpret: bool) -> list[Array]:
    blocks = 1, _tpu_block(q.shape[3]), _tpu_block(k.shape[2]), _tpu_block(k.shape[2])
    with _tpu_kernels(interpret) as kernels:
        out, sums, largest = kernels._flash_attention_impl(
            _as_rows(q), k, v, None, None, True, False, scale, *blocks, False
        )
    sums, largest = (each.reshape(*q.shape[:-1], 1) for each in (sums, largest))
    return [out.reshape(q.shape) * sums, largest, sums]


def _tpu_backward(k: Array, v: Array, *by_row: Array, scale: float, interpret: bool) -> list[Array]:
    q, out_grad, largest, sums, delta = map(_as_rows, by_row)
    # A row of padding has a sum of 0, and gets weights of 0.
    largest, sums = jnp.where(sums > 0, largest, jnp.inf), jnp.where(sums > 0, sums, 1)
    operands = q, k, v, None, None, sums[..., 0], largest[..., 0], out_grad, delta[..., 0]
    queries, keys = _tpu_block(by_row[0].shape[3]), _tpu_block(k.shape[2])
    with _tpu_kernels(interpret) as kernels:
        settings = {"block_q_major": queries, "block_k_major": keys, "block_k": keys}
        settings |= {"causal": False, "debug": False, "mask_value": kernels.DEFAULT_MASK_VALUE}
        of_keys = kernels._flash_attention_bwd_dkv(
            *operands, sm_scale=scale, block_q=queries, **settings
        )
        of_queries, _ = kernels._flash_attention_bwd_dq(*operands, sm_scale=scale, **settings)
    return _widened(of_queries.reshape(by_row[0].shape), *of_keys)


def _length_first(x: Array) -> Array:
    return x.reshape(x.shape[0], -1, *x.shape[3:]).swapaxes(1, 2)


def _heads_first(x: Array, heads: int) -> Array:
    return x.swapaxes(1, 2).reshape(x.shape[0], heads, -1, x.shape[1], x.shape[3])


def _repeated(x: Array, groups: int) -> Array:
    return jnp.repeat(x, groups, 1).swapaxes(1, 2)


def _gpu_forward(q: Array, k: Array, v: Array, *, scale: float, interpret: bool) -> list[Array]:
    """The kernel gives the base-2 logarithm of a row's sum, which serves as its largest score."""
    from jax.experimental.pallas.ops.gpu import attention

    operands = _length_first(q), *(_repeated(each, q.shape[2]) for each in (k, v))
    out, logarithm = attention.mha(
        *operands, None, sm_scale=scale, interpret=interpret, return_residuals=True
    )
    largest = logarithm.reshape(*q.shape[:-1], 1) * math.log(2)
    return _widened(_heads_first(out, q.shape[1]), largest, jnp.ones_like(largest))


def _gpu_backward(k: Array, v: Array, *by_row: Array, scale: float, interpret: bool) -> list[Array]:
    from jax.experimental.pallas.ops.gpu import attention

    q, out_grad, largest, sums, delta = by_row
    heads, groups = q.shape[1:3]
    logarithm = jnp.where(sums > 0, (largest + jnp.log(sums)) / math.log(2), jnp.inf)
    # The kernel reads the output only for its product with the gradient, which is to be `delta`.
    (wide,) = _widened(out_grad)
    norm = jnp.square(wide).sum(-1, keepdims=True)
    out = wide * (delta / jnp.where(norm > 0, norm, 1))
    residuals = (
        _length_first(q),
        _repeated(k, groups),
        _repeated(v, groups),
        None,
        _length_first(out),
    )
    blocks = attention.BlockSizes(128, 128, 32, 32, 32, 32)
    gradients = attention._mha_backward(
        *(scale, False, blocks, "triton", None, 2, None, interpret, False, False),
        (*residuals, logarithm.reshape(q.shape[0], heads * groups, -1)),
        _length_first(out_grad),
    )
    of_queries, of_keys, of_values = (_heads_first(x, heads) for x in _widened(*gradients[:3]))
    return [of_queries, of_keys.sum(2), of_values.sum(2)]


KERNELS: dict[tuple[str, str], Callable[..., list[Array]]] = {
    ("pallas.ops.tpu.flash_attention", "forward"): _tpu_forward,
    ("pallas.ops.tpu.flash_attention", "backward"): _tpu_backward,
    ("pallas.ops.gpu.attention", "forward"): _gpu_forward,
    ("pallas.ops.gpu.attention", "backward"): _gpu_backward,
}
