"""Matrix products of every kind."""

import itertools
from collections.abc import Sequence
from typing import Any

from meshwright._torch.builder import LETTERS, Value, wide
from meshwright._torch.lower.movement import every
from meshwright._torch.lower.site import Site, UnsupportedError, lowers


def contract(b: Site, spec: str, x: Value, y: Value, dtype: str | None = None) -> Value:
    """An einsum in which a dimension of size 1 is broadcast, and a lone letter is summed."""
    operands, result = spec.split("->")
    words, values = operands.split(","), [x, y]
    if not x.is_float or any(len(set(word)) < len(word) for word in words):
        raise UnsupportedError("on integers, or along a diagonal")
    sizes = [dict(zip(word, v.shape, strict=True)) for word, v in zip(words, values, strict=True)]
    for side in 0, 1:
        own, other = sizes[side], sizes[1 - side]
        words[side] = "".join(each for each in own if own[each] >= other.get(each, 1))
        values[side] = b.reshape(values[side], [own[each] for each in words[side]])
    for side in 0, 1:
        lone = [each for each in words[side] if each not in result + words[1 - side]]
        values[side] = b.reduce("sum", values[side], [words[side].index(each) for each in lone])
        words[side] = "".join(each for each in words[side] if each not in lone)
    return b.einsum(f"{words[0]},{words[1]}->{result}", values[0], values[1], dtype)


@lowers("matmul", "mm", "bmm")
def matmul(b: Site, x: Value, y: Value, dtype: str | None = None) -> Value:
    batch = LETTERS[: max(x.rank, y.rank, 2) - 2]
    rows, columns = "X" * (x.rank > 1), "Y" * (y.rank > 1)
    left, right = (batch[len(batch) - max(each.rank - 2, 0) :] for each in (x, y))
    return contract(b, f"{left}{rows}Z,{right}Z{columns}->{batch}{rows}{columns}", x, y, dtype)


@lowers("linear")
def _linear(b: Site, x: Value, weight: Value, bias: Value | None = None) -> Value:
    rows, outputs = LETTERS[: x.rank - 1], "Y" * (weight.rank - 1)
    x, weight = b.convert(x, b.dtype), b.convert(weight, b.dtype)
    product = b.einsum(f"{rows}Z,{outputs}Z->{rows}{outputs}", x, weight)
    return b.add(product, b.convert(bias, b.dtype)) if bias else product


@lowers("addmm", "baddbmm")
def _addmm(b: Site, addend: Value, x: Value, y: Value, beta: float = 1, alpha: float = 1) -> Value:
    product = matmul(b, x, y) if alpha == 1 else b.mul(matmul(b, x, y), alpha)
    return b.add(product, addend if beta == 1 else b.mul(addend, beta)) if beta else product


@lowers("einsum")
def _einsum(b: Site, equation: str, tensors: Sequence[Value], path: Any = None) -> Value:
    operands, arrow, result = equation.replace(" ", "").partition("->")
    words = operands.split(",")
    spare = "".join(each for each in LETTERS if each not in equation)
    counts = [x.rank - len(word.replace("...", "")) for word, x in zip(words, tensors, strict=True)]
    dots = spare[: max(counts)]
    if not arrow:
        result = "..." + "".join(sorted(x for x in LETTERS if operands.count(x) == 1))
    words = [x.replace("...", dots[len(dots) - n :]) for x, n in zip(words, counts, strict=True)]
    result, word, value = result.replace("...", dots), words[0], tensors[0]
    if len(tensors) == 1:
        return contract(b, f"{word},->{result}", value, b.constant(1, (), value.dtype))
    for step, (other, tensor) in enumerate(zip(words[1:], tensors[1:], strict=True), 2):
        later = "".join(words[step:])
        kept = "".join(x for x in dict.fromkeys(word + other) if x in later + result)
        kept = kept if step < len(words) else result
        word, value = kept, contract(b, f"{word},{other}->{kept}", value, tensor)
    return value


@lowers("_grouped_mm", "transformers::grouped_mm_fallback")
def _grouped_mm(b: Site, x: Value, weight: Value, offs: Value | None = None, *others: Any) -> Value:
    """`offs` holds the end of each group's rows."""
    if not offs or (x.rank, weight.rank) != (2, 3) or any(others):
        raise UnsupportedError("other than for rows in groups, without a bias")
    rows = b.iota((x.shape[0], offs.size), 0)
    groups = b.reduce("sum", b.convert(b.compare("ge", rows, b.convert(offs, "i64")), "i32"), [1])
    text = f'mw.grouped_matmul "re,xem->rm" {x.name}, {weight.name} by "r" {groups.name}'
    return b.emit(text, b.shape, b.dtype, x, weight, groups)


@lowers("convolution")
def _convolution(b: Site, x: Value, weight: Value, bias: Value | None, *settings: Any) -> Value:
    """A sum over the kernel's taps, each an einsum with the shifted input."""
    stride, padding, dilation, transposed, _, groups = settings
    if transposed:
        raise UnsupportedError("when it is transposed")
    count = x.rank - 2
    stride, padding, dilation = ((each * count)[:count] for each in (stride, padding, dilation))
    padded = [size + 2 * each for size, each in zip(x.shape[2:], padding, strict=True)]
    x = b.pad(x, [0, 0, *padding], [*x.shape[:2], *padded])
    x = b.reshape(x, [x.shape[0], groups, x.shape[1] // groups, *padded])
    space, total = LETTERS[-count:], None
    for tap in itertools.product(*map(range, weight.shape[2:])):
        window, matrix = x, weight
        for dim, place in enumerate(tap):
            window = every(b, window, 3 + dim, place * dilation[dim], b.shape[2 + dim], stride[dim])
            matrix = b.slice(matrix, 2 + dim, place, 1)
        matrix = b.reshape(matrix, [groups, weight.shape[0] // groups, weight.shape[1]])
        term = b.einsum(f"bgi{space},goi->bgo{space}", window, matrix, wide(x.dtype))
        total = b.add(total, term) if total else term
    assert total
    total = b.reshape(total, b.shape)
    return b.add(total, b.broadcast(b.convert(bias, total.dtype), b.shape, [1])) if bias else total
