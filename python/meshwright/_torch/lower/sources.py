"""Ops that make a tensor from nothing, or from the seed."""

import math
from typing import Any

from meshwright._torch.builder import Value, wide
from meshwright._torch.lower.site import Site, lowers

# SplitMix64's constants, as signed integers.
_STRIDE, _FIRST_FACTOR, _SECOND_FACTOR = (
    bits - 2**64 for bits in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@lowers("full", "full_like")
def _full(b: Site, like: Any, fill_value: float, **placement: Any) -> Value:
    return b.constant(fill_value, b.shape, b.dtype)


@lowers("scalar_tensor")
def _scalar_tensor(b: Site, number: float, **placement: Any) -> Value:
    return b.constant(number, (), b.dtype)


@lowers("empty", "empty_permuted", "empty_strided")
def _empty(b: Site, *layout: Any, **placement: Any) -> Value:
    return b.constant(0, b.shape, b.dtype)


@lowers("eye")
def _eye(b: Site, *sizes: int, **placement: Any) -> Value:
    return b.compare("eq", b.iota(b.shape, 0), b.iota(b.shape, 1))


@lowers("arange")
def _arange(b: Site, *bounds: float, **placement: Any) -> Value:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    counts = b.iota(b.shape, 0)
    if (start, step) == (0, 1):
        return counts.made_by("arange")
    return b.add(b.mul(b.convert(counts, "f64" if "f" in b.dtype else "i64"), step), start)


def _mix(b: Site, key: Value, counter: Value) -> Value:
    bits = b.add(key, b.mul(b.add(counter, 1), _STRIDE))
    for places, factor in (30, _FIRST_FACTOR), (27, _SECOND_FACTOR), (31, 1):
        bits = b.mul(b.apply("arith.xori", bits, b.apply("arith.shrui", bits, places)), factor)
    return bits


def draw_bits(b: Site, shape: tuple[int, ...]) -> Value:
    """24 random bits for each element: a hash of the seed and its index, so alike on any mesh."""
    b.draws += 1
    index = b.constant(0, shape, "i64")
    for dim, size in enumerate(shape):
        index = b.add(b.mul(index, size), b.iota(shape, dim))
    key = _mix(b, b.seed, b.constant(b.draws, (), "i64"))
    return b.apply("arith.shrui", _mix(b, key, index), 40)


def drop(b: Site, x: Value, probability: float) -> tuple[Value, Value]:
    """`x` after dropout, and which elements were kept."""
    kept = b.compare("ge", draw_bits(b, x.shape), round(probability * 2**24))
    gain = b.constant(1 / (1 - probability) if probability < 1 else 0, x.shape, wide(x.dtype))
    dropped = b.mul(b.convert(x, gain.dtype), b.select(kept, gain, 0))
    return b.convert(dropped, x.dtype), kept


@lowers("native_dropout")
def _dropout(b: Site, x: Value, p: float, train: bool | None) -> tuple[Value, Value]:
    return (x, b.constant(1, x.shape, "i1")) if train is False else drop(b, x, p)


@lowers("rand", "rand_like")
def _rand(b: Site, like: Any = None, **placement: Any) -> Value:
    return b.mul(b.convert(draw_bits(b, b.shape), "f32"), 2.0**-24)


@lowers("randn", "randn_like")
def _randn(b: Site, like: Any, **placement: Any) -> Value:
    """By Box and Muller's transform."""
    radius = b.apply("math.sqrt", b.mul(b.apply("math.log", b.sub(1, _rand(b))), -2))
    return b.mul(radius, b.apply("math.cos", b.mul(_rand(b), 2 * math.pi)))
