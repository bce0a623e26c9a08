"""Ops that rearrange elements."""

import itertools
from collections.abc import Sequence
from typing import Any

from meshwright._torch.builder import Value, with_size
from meshwright._torch.lower.site import Site, UnsupportedError, lowers


@lowers("view", "_unsafe_view", "squeeze", "unsqueeze")
def _reshape(b: Site, x: Value, *sizes: Any) -> Value:
    if b.overload == "dtype":
        if x.shape != b.shape:
            raise UnsupportedError("as a type of another width")
        result = b.fresh(x.shape, b.dtype)
        b.write([result], f"arith.bitcast {x.name} : {x.type} to {result.type}")
        return result
    return b.reshape(x, b.shape)


@lowers("permute")
def _permute(b: Site, x: Value, dims: Sequence[int]) -> Value:
    return b.transpose(x, [dim % x.rank for dim in dims])


@lowers("expand")
def _expand(b: Site, x: Value, size: Any, implicit: bool = False) -> Value:
    return b.broadcast(x, b.shape)


@lowers("copy")
def _copy(b: Site, old: Value, new: Value, non_blocking: bool = False) -> Value:
    return b.broadcast(new, b.shape)


@lowers("repeat")
def _repeat(b: Site, x: Value, repeats: Sequence[int]) -> Value:
    sizes = (1,) * (len(repeats) - x.rank) + x.shape
    pairs = [size for pair in zip(repeats, sizes, strict=True) for size in pair]
    return b.reshape(b.broadcast(b.reshape(x, sizes), pairs, range(1, len(pairs), 2)), b.shape)


@lowers("flip")
def _flip(b: Site, x: Value, dims: Sequence[int]) -> Value:
    return b.emit(f"mw.reverse {x.name} {sorted(dim % x.rank for dim in dims)}", x.shape, x.dtype)


def every(b: Site, x: Value, dim: int, start: int, count: int, step: int) -> Value:
    """`count` elements along `dim`, `step` apart."""
    if step == 1 or count == 1:
        return b.slice(x, dim, start, count)
    # Whole groups of `step`, so that a sharded dimension stays so.
    first, offsets = start % step, with_size((0,) * x.rank, dim, start % step - start)
    grouped = (*x.shape[:dim], count, step, *x.shape[dim + 1 :])
    groups = b.reshape(b.pad(x, offsets, with_size(x.shape, dim, count * step)), grouped)
    return b.reshape(b.slice(groups, dim + 1, first, 1), with_size(x.shape, dim, count))


@lowers("slice")
def _slice(
    b: Site, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Value:
    taken = range(x.shape[dim])[start:end:step]
    return every(b, x, dim % x.rank, taken.start, len(taken), step)


@lowers("select")
def _select(b: Site, x: Value, dim: int, index: int) -> Value:
    return b.reshape(b.slice(x, dim % x.rank, index % x.shape[dim], 1), b.shape)


@lowers("split_with_sizes")
def _split(b: Site, x: Value, sizes: Sequence[int], dim: int = 0) -> list[Value | None]:
    starts = itertools.accumulate(sizes, initial=0)
    pairs = zip(starts, sizes, strict=False)
    return [b.slice(x, dim % x.rank, start, size) if size else None for start, size in pairs]


@lowers("cat")
def _cat(b: Site, tensors: Sequence[Value], dim: int = 0) -> Value:
    parts = [b.convert(each, b.dtype) for each in tensors if each.size]
    if len(parts) == 1:
        return parts[0]
    names = ", ".join(each.name for each in parts)
    return b.emit(f"mw.concat {names} along {dim % len(b.shape)}", b.shape, b.dtype, *parts)


@lowers("constant_pad_nd")
def _pad(b: Site, x: Value, pad: Sequence[int], value: float = 0) -> Value:
    before = list(pad[::2])[::-1]
    return b.pad(x, [0] * (x.rank - len(before)) + before, b.shape, value)


@lowers("slice_scatter")
def _slice_scatter(
    b: Site, x: Value, new: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Value:
    dim, places = dim % x.rank, range(x.shape[dim])[start:end:step]
    if len(places) in (0, x.shape[dim]):
        return new if places else x

    def spread(part: Value) -> Value:
        if step > 1:
            part = b.reshape(part, (*part.shape[: dim + 1], 1, *part.shape[dim + 1 :]))
            part = b.pad(part, [0] * part.rank, with_size(part.shape, dim + 1, step))
            part = b.reshape(part, with_size(x.shape, dim, len(places) * step))
        return b.pad(part, with_size((0,) * x.rank, dim, places.start), x.shape)

    return b.select(spread(b.constant(1, new.shape, "i1")), spread(b.convert(new, x.dtype)), x)


@lowers("select_scatter")
def _select_scatter(b: Site, x: Value, new: Value, dim: int, index: int) -> Value:
    dim = dim % x.rank
    is_there = b.compare("eq", b.iota(x.shape, dim), index % x.shape[dim])
    return b.select(is_there, b.reshape(b.convert(new, x.dtype), with_size(x.shape, dim, 1)), x)
