"""Typed random keys cross to the devices as their bits."""

from collections.abc import Sequence
from typing import Any

import jax

from meshwright._arrays import Array
from meshwright._resident import Resident


def _is_key(array: Array) -> bool:
    return isinstance(array.dtype, _KEY_TYPE)


_KEY_TYPE = type(jax.eval_shape(jax.random.key, 0).dtype)


def types_of(arrays: Sequence[Array]) -> list[Any]:
    """For each key its generator, and for any other array None."""
    return [jax.random.key_impl(each) if _is_key(each) else None for each in arrays]


def unwrap(arrays: Sequence[Array]) -> list[Array]:
    return [jax.random.key_data(each) if _is_key(each) else each for each in arrays]


def wrap(arrays: Sequence[Array], types: Sequence[Any]) -> list[Array]:
    def as_key(bits: Array, generator: Any) -> Array:
        whole = bits.get() if isinstance(bits, Resident) else bits
        return jax.random.wrap_key_data(whole, impl=generator)

    return [as_key(x, each) if each else x for x, each in zip(arrays, types, strict=True)]
