"""Lookups and their transposes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from meshwright._torch.builder import LETTERS, Operand, Value, with_size
from meshwright._torch.lower.elementwise import stop_gradient
from meshwright._torch.lower.site import Site, UnsupportedError, lowers


def _take(b: Site, x: Value, dim: int, indices: Value) -> Value:
    """The indices' dimensions take the place of `dim`."""
    own, new = LETTERS[: x.rank], LETTERS[x.rank : x.rank + indices.rank]
    return b.gather(f"{own},{new}->{own[:dim]}{new}{own[dim + 1 :]}", x, indices)


@lowers("embedding")
def _embedding(b: Site, table: Value, ids: Value, padding_idx: int = -1, *scaling: bool) -> Value:
    if scaling and scaling[0]:
        raise UnsupportedError("with scale_grad_by_freq")
    rows = _take(b, table, 0, b.bounded(ids, table.shape[0]))
    if padding_idx < 0:
        return rows
    is_padding = b.broadcast(b.compare("eq", ids, padding_idx), rows.shape, range(ids.rank))
    return b.select(is_padding, stop_gradient(b, rows), rows)


@lowers("index_select")
def _index_select(b: Site, x: Value, dim: int, index: Value) -> Value:
    return b.reshape(_take(b, x, dim % x.rank, index), b.shape)


def _fitted(b: Site, x: Value, like: Value, but: int | None) -> Value:
    """The corner of `x` that has the sizes of `like`, other than along one dimension."""
    for dim, size in enumerate(like.shape):
        x = x if dim == but else b.slice(x, dim, 0, size)
    return x


def _specs(rank: int, dim: int) -> tuple[str, str]:
    """The letters of a table, and those of elements and indices that run along its `dim`."""
    table = LETTERS[:rank]
    return table, table.replace(table[dim], "Z")


@lowers("gather")
def _gather(b: Site, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    dim %= x.rank
    table, picked = _specs(x.rank, dim)
    # A loss picks from the logits, so that their logarithms never exist.
    if x.origin[:2] == ("log_softmax", dim) and with_size(x.shape, dim, 1) == index.shape:
        logits, largest, spread = x.origin[2:]
        return b.sub(b.sub(b.gather(f"{table},{picked}->{picked}", logits, index), largest), spread)
    return b.gather(f"{table},{picked}->{picked}", _fitted(b, x, index, dim), index)


def _write(b: Site, x: Value, new: Value, indices: Value, spec: str, kind: str | None) -> Value:
    """`x` with `new` put in, or combined by `kind`. `spec` is that of `mw.scatter`."""
    if not new.size:
        return x
    new = b.convert(new, x.dtype)
    elements, index_letters, table = spec.replace("->", ",").split(",")
    if kind:
        kind = "max" if kind == "sum" and x.dtype == "i1" else kind
        x, new = (b.convert(each, "i8" if each.dtype == "i1" else each.dtype) for each in (x, new))
        text = f'mw.scatter {kind} "{spec}" {new.name}, {indices.name}'
        combined = b.emit(text, x.shape, x.dtype, new, indices)
        if kind == "sum":
            return b.add(x, combined)
        return b.arithmetic(f"{kind}imumf", f"{kind}si", x, combined)
    # Each place looks up the last element that names it, which unlike mw.update has a gradient.
    places = "".join(each for each in table if each in index_letters or each not in elements)
    shape = [x.shape[table.index(each)] for each in places]
    numbers = b.iota(indices.shape, index_letters.index("Z"))
    text = (
        f'mw.scatter max "{index_letters},{index_letters}->{places}" {numbers.name}, {indices.name}'
    )
    last = b.emit(text, shape, "i64", numbers, indices)
    is_named = b.broadcast(b.compare("ge", last, 0), x.shape, [table.index(x) for x in places])
    return b.select(is_named, b.gather(f"{elements},{places}->{table}", new, last), x)


@lowers("scatter")
def _scatter(b: Site, x: Value, dim: int, index: Value, new: Operand, reduce: Any = None) -> Value:
    kinds = {None: None, "add": "sum", "sum": "sum", "amax": "max", "amin": "min"}
    dim %= x.rank
    if reduce not in kinds or with_size(x.shape, dim, 1) != with_size(index.shape, dim, 1):
        raise UnsupportedError(f"with reduce={reduce!r}, or for a part of the other dimensions")
    new = _fitted(b, new, index, None) if isinstance(new, Value) else b.convert(new, x.dtype)
    table, picked = _specs(x.rank, dim)
    spec = f"{picked},{picked}->{table}"
    return _write(b, x, b.broadcast(new, index.shape), index, spec, kinds[reduce])


@lowers("scatter_add")
def _scatter_add(b: Site, x: Value, dim: int, index: Value, new: Value) -> Value:
    return _scatter(b, x, dim, index, new, "sum")


@lowers("scatter_reduce")
def _scatter_reduce(
    b: Site, x: Value, dim: int, index: Value, new: Value, reduce: str, include_self: bool = True
) -> Value:
    if not include_self:
        raise UnsupportedError("with include_self=False")
    return _scatter(b, x, dim, index, new, reduce)


class _Subscript:
    """`x[indices]` as one index along one dimension, by NumPy's rules."""

    def __init__(self, b: Site, x: Value, indices: Sequence[Value | None]) -> None:
        given = {dim: each for dim, each in enumerate(indices) if each is not None}
        if any(each.dtype == "i1" for each in given.values()):
            raise UnsupportedError("with a mask, for a shape that depends on data")
        dims, others = list(given), [dim for dim in range(x.rank) if dim not in given]
        self.dim = dims[0] if dims[-1] - dims[0] < len(dims) else 0
        self.order = others[: self.dim] + dims + others[self.dim :]
        self.index_shape = np.broadcast_shapes(*(each.shape for each in given.values()))
        self.index = b.constant(0, self.index_shape, "i64")
        for dim, each in given.items():
            each = b.convert(each, "i64")
            each = b.select(b.compare("lt", each, 0), b.add(each, x.shape[dim]), each)
            self.index = b.add(b.mul(self.index, x.shape[dim]), each)
        self.ordered = b.transpose(x, self.order)
        rest = [x.shape[dim] for dim in others]
        merged = math.prod(x.shape[dim] for dim in dims)
        self.table = b.reshape(self.ordered, [*rest[: self.dim], merged, *rest[self.dim :]])


def _counts_along(index: Value | None, size: int) -> int | None:
    """If the index is all of 0 to `size`: its dimension, from the last one."""
    source = index
    while source and source.origin[0] == "reshape":
        source = source.origin[1]
    if (
        not index
        or not source
        or source.origin[0] != "arange"
        or {size} != {index.size} & {*index.shape}
    ):
        return None
    return index.shape.index(size) - index.rank


@lowers("index", "_unsafe_index")
def _index(b: Site, x: Value, indices: Sequence[Value | None]) -> Value:
    # transformers' masks index each dimension by its own positions, which moves nothing.
    dims = [_counts_along(*each) for each in zip(indices, x.shape, strict=False)]
    wide_dims = [dim or 0 for dim, size in zip(dims, x.shape, strict=False) if size > 1]
    if len(dims) == x.rank and None not in dims and wide_dims == sorted(set(wide_dims)):
        return b.reshape(x, b.shape)
    subscript = _Subscript(b, x, indices)
    return _take(b, subscript.table, subscript.dim, subscript.index)


@lowers("index_put", "_unsafe_index_put")
def _index_put(
    b: Site, x: Value, indices: Sequence[Value | None], new: Value, accumulate: bool = False
) -> Value:
    mask = indices[-1]
    if mask and mask.dtype == "i1" and not any(indices[:-1]) and new.size == 1:
        mask = b.broadcast(mask, x.shape, range(len(indices) - 1, len(indices) - 1 + mask.rank))
        new = b.reshape(b.convert(new, x.dtype), ())
        return b.select(mask, b.add(x, new) if accumulate else new, x)
    at = _Subscript(b, x, indices)
    table, dim, count = at.table, at.dim, at.index.size
    shape = (*table.shape[:dim], *at.index_shape, *table.shape[dim + 1 :])
    new = b.broadcast(b.reshape(new, new.shape[max(0, new.rank - len(shape)) :]), shape)
    letters, picked = _specs(table.rank, dim)
    written = _write(
        b,
        table,
        b.reshape(new, with_size(table.shape, dim, count)),
        b.reshape(at.index, [count]),
        f"{picked},Z->{letters}",
        "sum" if accumulate else None,
    )
    return b.transpose(b.reshape(written, at.ordered.shape), np.argsort(at.order).tolist())
