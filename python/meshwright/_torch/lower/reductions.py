"""Reductions, normalisations and orders."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from meshwright._torch.builder import LETTERS, Value, wide
from meshwright._torch.lower.elementwise import stop_gradient
from meshwright._torch.lower.site import LOWERINGS, Site, UnsupportedError, lowers

Dims = int | Sequence[int] | None


def _dims(x: Value, dim: Dims) -> list[int]:
    """None, or an empty list, stands for all."""
    listed = [dim] if isinstance(dim, int) else dim
    return [each % x.rank for each in listed] if listed else list(range(x.rank))


def _reduces(kind: str) -> Callable[..., Value]:
    def lower(
        b: Site, x: Value, dim: Dims = None, keepdim: bool = False, dtype: Any = None
    ) -> Value:
        # To `any` and `all`, an empty list stands for no dimension.
        dims = [] if b.overload == "dims" and dim == [] else _dims(x, dim)
        return b.reduce(kind, b.convert(x, b.dtype), dims, keepdim)

    return lower


lowers("sum")(_reduces("sum"))
lowers("amax", "any")(_reduces("max"))
lowers("amin", "all")(_reduces("min"))


def _average(b: Site, x: Value, dims: list[int], keep: bool, correction: float = 0) -> Value:
    count = max(math.prod(x.shape[dim] for dim in dims) - correction, 0)
    return b.div(b.reduce("sum", b.convert(x, wide(b.dtype)), dims, keep), count)


@lowers("mean")
def _mean(b: Site, x: Value, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Value:
    return _average(b, x, _dims(x, dim), keepdim)


def _centre(b: Site, x: Value, dims: list[int]) -> tuple[Value, Value]:
    mean = _average(b, x, dims, keep=True)
    return b.sub(b.convert(x, mean.dtype), mean), mean


@lowers("var")
def _var(
    b: Site, x: Value, dim: Dims = None, correction: float | None = None, keepdim: bool = False
) -> Value:
    """Other overloads have a flag, `unbiased`, in the place of the correction."""
    if b.overload == "default":
        dim, correction = None, dim is not False
    centred, _ = _centre(b, x, _dims(x, dim))
    degrees = 1 if correction is None else correction
    return _average(b, b.mul(centred, centred), _dims(x, dim), keepdim, degrees)


@lowers("var_mean")
def _var_mean(b: Site, x: Value, dim: Dims = None, *others: Any, **keywords: Any) -> list[Value]:
    variance = _var(b, x, dim, *others, **keywords)
    return [variance, b.reshape(_mean(b, x, None if b.overload == "default" else dim), b.shape)]


def _power(b: Site, x: Value, exponent: float) -> Value:
    """At 0 its gradient is 0, as that of PyTorch's norms is. The formula's own would be NaN."""
    is_zero = b.compare("eq", x, 0)
    base = b.select(is_zero, 1, x)
    power = b.apply("math.sqrt", base) if exponent == 0.5 else b.apply("math.powf", base, exponent)
    return b.select(is_zero, 0 if exponent > 0 else math.inf, power)


@lowers("std")
def _std(b: Site, x: Value, *others: Any, **keywords: Any) -> Value:
    return _power(b, _var(b, x, *others, **keywords), 0.5)


@lowers("std_mean")
def _std_mean(b: Site, x: Value, *others: Any, **keywords: Any) -> list[Value]:
    variance, mean = _var_mean(b, x, *others, **keywords)
    return [_power(b, variance, 0.5), mean]


@lowers("linalg_vector_norm")
def _vector_norm(
    b: Site, x: Value, ord: float = 2, dim: Dims = None, keepdim: bool = False, dtype: Any = None
) -> Value:
    x, dims = b.convert(x, wide(b.dtype)), _dims(x, dim)
    if ord == 0:
        return b.reduce("sum", b.convert(b.compare("ne", x, 0), x.dtype), dims, keepdim)
    if ord in (1, math.inf, -math.inf):
        kind = "sum" if ord == 1 else "max" if ord > 0 else "min"
        return b.reduce(kind, b.apply("math.absf", x), dims, keepdim)
    terms = b.mul(x, x) if ord == 2 else _power(b, b.apply("math.absf", x), ord)
    return _power(b, b.reduce("sum", terms, dims, keepdim), 1 / ord)


@lowers("native_layer_norm")
def _layer_norm(
    b: Site, x: Value, shape: Sequence[int], weight: Value | None, bias: Value | None, eps: float
) -> tuple[Value, Value, Value]:
    dims = list(range(x.rank - len(shape), x.rank))
    centred, mean = _centre(b, x, dims)
    scale = b.apply("math.rsqrt", b.add(_average(b, b.mul(centred, centred), dims, True), eps))
    y = b.mul(centred, scale)
    y = b.mul(y, b.convert(weight, y.dtype)) if weight else y
    return b.add(y, b.convert(bias, y.dtype)) if bias else y, mean, scale


@lowers("cumsum")
def _cumsum(b: Site, x: Value, dim: int, dtype: Any = None) -> Value:
    x = b.convert(x, b.dtype)
    return b.emit(f"mw.cumsum {x.name} along {dim % x.rank}", x.shape, x.dtype)


@lowers("_softmax")
def softmax(b: Site, x: Value, dim: int, half_to_float: bool = False) -> Value:
    if x.origin[0] == "less its max" and x.origin[2] == dim % x.rank:
        x = x.origin[1]
    x = b.convert(x, "f32") if half_to_float else x
    return b.emit(f"mw.softmax {x.name} along {dim % x.rank}", x.shape, x.dtype)


@lowers("_log_softmax")
def _log_softmax(b: Site, x: Value, dim: int, half_to_float: bool) -> Value:
    x, dim = b.convert(x, wide(b.dtype)), dim % x.rank
    largest = stop_gradient(b, b.reduce("max", x, [dim], keep=True))
    shifted = b.sub(x, largest)
    spread = b.apply("math.log", b.reduce("sum", b.apply("math.exp", shifted), [dim], keep=True))
    return b.sub(shifted, spread).made_by("log_softmax", dim, x, largest, spread)


def _top(b: Site, x: Value, count: int, dim: int, largest: bool) -> tuple[Value, Value]:
    shape = (*x.shape[:dim], count, *x.shape[dim + 1 :])
    values, indices = b.fresh(shape, x.dtype), b.fresh(shape, "i64")
    text = f"mw.top_k {x.name} along {dim}{'' if largest else ' smallest'}"
    b.write([values, indices], f"{text} : {x.type} -> {values.type}, {indices.type}")
    return values, indices


@lowers("topk")
def _topk(
    b: Site, x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Value, Value]:
    return _top(b, x, k, dim % x.rank, largest)


@lowers("sort")
def _sort(
    b: Site, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> tuple[Value, Value]:
    places = b.iota(x.shape, dim % x.rank)
    values, indices = b.fresh(x.shape, x.dtype), b.fresh(x.shape, "i64")
    text = f"mw.sort {x.name}, {places.name} along {dim % x.rank}{' descending' * descending}"
    b.write([values, indices], f"{text} : {x.type}, {places.type}")
    return values, indices


def _place_of_extreme(kind: str) -> Callable[..., Value]:
    def lower(b: Site, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
        x = b.reshape(x, [x.size]) if dim is None else x
        return b.reshape(_top(b, x, 1, (dim or 0) % x.rank, kind == "max")[1], b.shape)

    return lower


def _extreme(kind: str) -> Callable[..., Any]:
    """Along a dimension, the gradient goes to the first of equal extremes alone."""

    def lower(b: Site, x: Value, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Value):
            return LOWERINGS[f"aten::{kind}imum"](b, x, dim)
        if dim is None:
            return b.reduce(kind, x, range(x.rank))
        best, place = (
            b.reshape(each, b.shape) for each in _top(b, x, 1, dim % x.rank, kind == "max")
        )
        return best.made_by(kind, x, dim % x.rank) if keepdim else best, place

    return lower


for _kind in "max", "min":
    lowers(_kind)(_extreme(_kind))
    lowers(f"arg{_kind}")(_place_of_extreme(_kind))


@lowers("histc")
def _histc(b: Site, x: Value, bins: int = 100, min: float = 0, max: float = 0) -> Value:
    if min == max:
        raise UnsupportedError("without bounds")
    if not x.size:
        return b.constant(0, [bins], "i64")
    x = b.convert(x, "f64")
    is_counted = b.apply("arith.andi", b.compare("ge", x, min), b.compare("le", x, max))
    ones = b.convert(is_counted, "i64")
    places = b.convert(
        b.div(b.mul(b.sub(b.select(is_counted, x, min), min), bins), max - min), "i64"
    )
    letters = LETTERS[: x.rank]
    text = f'mw.scatter sum "{letters},{letters}->Z" {ones.name}, {places.name}'
    return b.emit(text, [bins], "i64", ones, places)
