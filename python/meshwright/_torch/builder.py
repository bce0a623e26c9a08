"""Writes text IR, one op at a time."""

import contextlib
import math
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

Shape = tuple[int, ...]
LETTERS = string.ascii_letters
_STORAGE = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


@dataclass(frozen=True)
class Value:
    """A tensor of the program. One without elements is never defined, and is no operand."""

    name: str
    shape: Shape
    dtype: str
    origin: tuple[Any, ...] = field(default=("",), compare=False, repr=False)
    """A word for how it was made, and from what. Lowerings look through some of these."""

    @property
    def type(self) -> str:
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.dtype}>"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return "f" in self.dtype

    def made_by(self, *origin: Any) -> "Value":
        return replace(self, origin=origin)


Operand = Value | float


def wide(dtype: str) -> str:
    """The type that arithmetic on `dtype` is done in."""
    return "f32" if dtype in ("bf16", "f16") else dtype


def width(dtype: str) -> int:
    return int(dtype.lstrip("bfi"))


def with_size(shape: Shape, dim: int, size: int) -> Shape:
    return (*shape[:dim], size, *shape[dim + 1 :])


def _literal(number: float, dtype: str) -> str:
    """Floats are written as their bits, which also spells infinities and NaN."""
    if dtype == "i1":
        return "true" if number else "false"
    if "f" not in dtype:
        return str(int(number))
    with np.errstate(over="ignore"):
        stored = np.array(number, _STORAGE.get(dtype, np.float32))
    bits = int(stored.view(f"u{stored.itemsize}"))
    return hex((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 if dtype == "bf16" else bits)


class Builder:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.location = "unknown"
        self._count = 0

    def fresh(self, shape: Sequence[int], dtype: str) -> Value:
        self._count += 1
        return Value(f"%{self._count}", tuple(shape), dtype)

    def write(self, results: Sequence[Value], text: str) -> None:
        if any(result.size for result in results):
            names = ", ".join(result.name for result in results)
            self.lines.append(f"  {names} = {text} loc({self.location})")

    def emit(self, text: str, shape: Sequence[int], dtype: str, *operands: Value) -> Value:
        """An op whose types are `operands -> result`, or without operands just the result's."""
        result = self.fresh(shape, dtype)
        types = ", ".join(each.type for each in operands)
        self.write([result], f"{text} : {types}{' -> ' if types else ''}{result.type}")
        return result

    @contextlib.contextmanager
    def region(self, results: Sequence[Value], text: str, argument: Value) -> Iterator[list[Value]]:
        """An op with a region, which yields what is put in the list."""
        location, yielded = self.location, list[Value]()
        names = ", ".join(result.name for result in results)
        self.lines += [f"  {names} = {text} {{", f"  ^bb0({argument.name}: {argument.type}):"]
        yield yielded
        self.lines += [f"  mw.yield {operand_list(yielded)}", f"  }} loc({location})"]

    # Sources

    def constant(self, number: float, shape: Sequence[int], dtype: str) -> Value:
        return self.emit(f"arith.constant dense<{_literal(number, dtype)}>", shape, dtype)

    def table(self, numbers: Sequence[float], shape: Sequence[int], dtype: str) -> Value:
        listed = ", ".join(_literal(number, dtype) for number in numbers)
        flat = self.emit(f"arith.constant dense<[{listed}]>", [len(numbers)], dtype)
        return self.reshape(flat, shape)

    def iota(self, shape: Sequence[int], dim: int) -> Value:
        return self.emit(f"mw.iota {dim}", shape, "i64")

    # Movement

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if x.shape == tuple(shape):
            return x
        return self.emit(f"mw.reshape {x.name}", shape, x.dtype, x).made_by("reshape", x)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        shape = [x.shape[dim] for dim in order]
        return self.emit(f"mw.transpose {x.name} {list(order)}", shape, x.dtype, x)

    def broadcast(self, x: Value, shape: Sequence[int], dims: Sequence[int] | None = None) -> Value:
        """By default the dimensions are aligned with the last ones."""
        if x.shape == tuple(shape):
            return x
        dims = range(len(shape) - x.rank, len(shape)) if dims is None else dims
        repeated = self.emit(f"mw.broadcast {x.name} {list(dims)}", shape, x.dtype, x)
        return repeated.made_by("broadcast", x)

    def slice(self, x: Value, dim: int, start: int, size: int) -> Value:
        if size == x.shape[dim]:
            return x
        offsets = list(with_size((0,) * x.rank, dim, start))
        return self.emit(f"mw.slice {x.name} {offsets}", with_size(x.shape, dim, size), x.dtype, x)

    def pad(self, x: Value, offsets: Sequence[int], shape: Sequence[int], fill: float = 0) -> Value:
        if x.shape == tuple(shape) and not any(offsets):
            return x
        if not x.size:
            return self.constant(fill, shape, x.dtype)
        typed = _literal(fill, x.dtype) + ("" if x.dtype == "i1" else f" : {x.dtype}")
        return self.emit(f"mw.pad {x.name} {list(offsets)} fill {typed}", shape, x.dtype, x)

    def gather(self, spec: str, table: Value, indices: Value) -> Value:
        shape = _result_shape(spec, table, indices)
        text = f'mw.gather "{spec}" {table.name}, {indices.name}'
        return self.emit(text, shape, table.dtype, table, indices)

    # Arithmetic

    def convert(self, x: Operand, dtype: str) -> Value:
        if not isinstance(x, Value):
            return self.constant(x, (), dtype)
        if x.dtype == dtype:
            return x
        if dtype == "i1":
            return self.compare("ne", x, 0)
        if x.is_float and "f" in dtype and width(x.dtype) == width(dtype):
            x = self.convert(x, "f32")
        grows, sign = width(dtype) > width(x.dtype), "u" if x.dtype == "i1" else "s"
        if "f" in dtype:
            op = ("extf" if grows else "truncf") if x.is_float else f"{sign}itofp"
        else:
            op = "fptosi" if x.is_float else f"ext{sign}i" if grows else "trunci"
        result = self.fresh(x.shape, dtype)
        self.write([result], f"arith.{op} {x.name} : {x.type} to {result.type}")
        return result

    def align(self, *operands: Operand) -> list[Value]:
        """All in one shape. Numbers take the type of the first tensor."""
        tensors = [each for each in operands if isinstance(each, Value)]
        shape = np.broadcast_shapes(*(each.shape for each in tensors))
        return [
            self.broadcast(x, shape)
            if isinstance(x, Value)
            else self.constant(x, shape, tensors[0].dtype)
            for x in operands
        ]

    def apply(self, op: str, *operands: Operand) -> Value:
        """An elementwise op that keeps its type."""
        values = self.align(*operands)
        names = ", ".join(each.name for each in values)
        return self.emit(f"{op} {names}", values[0].shape, values[0].dtype)

    def arithmetic(self, on_floats: str, on_integers: str, x: Operand, y: Operand) -> Value:
        x, y = self.align(x, y)
        return self.apply(f"arith.{on_floats if x.is_float else on_integers}", x, y)

    def add(self, x: Operand, y: Operand) -> Value:
        return self.arithmetic("addf", "addi", x, y)

    def sub(self, x: Operand, y: Operand) -> Value:
        return self.arithmetic("subf", "subi", x, y)

    def mul(self, x: Operand, y: Operand) -> Value:
        return self.arithmetic("mulf", "muli", x, y)

    def div(self, x: Operand, y: Operand) -> Value:
        return self.arithmetic("divf", "divsi", x, y)

    def compare(self, relation: str, x: Operand, y: Operand) -> Value:
        x, y = self.align(x, y)
        if x.is_float:
            op = f"cmpf {'u' if relation == 'ne' else 'o'}{relation}"
        else:
            sign = "" if relation in ("eq", "ne") else "u" if x.dtype == "i1" else "s"
            op = f"cmpi {sign}{relation}"
        result = self.fresh(x.shape, "i1")
        self.write([result], f"arith.{op}, {x.name}, {y.name} : {x.type}")
        return result

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        if_true, if_false = self.align(if_true, if_false)
        condition, if_true, if_false = self.align(condition, if_true, if_false)
        result = self.fresh(if_true.shape, if_true.dtype)
        names = f"{condition.name}, {if_true.name}, {if_false.name}"
        self.write([result], f"arith.select {names} : {condition.type}, {result.type}")
        return result

    def reduce(self, kind: str, x: Value, dims: Sequence[int], keep: bool = False) -> Value:
        if not dims:
            return x
        shape = [size for dim, size in enumerate(x.shape) if dim not in dims]
        if x.size:
            result = self.emit(f"mw.reduce {kind} {x.name} {sorted(dims)}", shape, x.dtype, x)
        else:
            # PyTorch takes an extreme of nothing only for `any` and `all`.
            result = self.constant(kind == "min", shape, x.dtype)
        kept = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
        return self.reshape(result, kept) if keep else result

    def einsum(self, spec: str, x: Value, y: Value, dtype: str | None = None) -> Value:
        shape, dtype = _result_shape(spec, x, y), dtype or x.dtype
        if not x.size or not y.size:
            return self.constant(0, shape, dtype)
        return self.emit(f'mw.einsum "{spec}" {x.name}, {y.name}', shape, dtype, x, y)


def operand_list(values: Sequence[Value]) -> str:
    """As a terminator has them."""
    return f"{', '.join(x.name for x in values)} : {', '.join(x.type for x in values)}"


def _result_shape(spec: str, x: Value, y: Value) -> list[int]:
    operands, result = spec.split("->")
    sizes = dict(zip(operands.replace(",", ""), x.shape + y.shape, strict=True))
    return [sizes[letter] for letter in result]
