"""The table of lowerings, and what each is given."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from meshwright._torch.builder import Builder, Operand, Shape, Value

DTYPES = {
    torch.bool: "i1",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float32: "f32",
    torch.float64: "f64",
}
_TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}


class UnsupportedError(Exception):
    """Raised by a lowering, with the arguments that it cannot take."""


class Site(Builder):
    """A builder that knows the shape and the type of the (first) result of the op at hand."""

    shape: Shape
    dtype: str
    overload: str

    def __init__(self) -> None:
        super().__init__()
        self.seed = Value("%seed", (), "i64")
        self.draws = 0
        """How many ops have used the seed."""
        self.ranges: dict[str, int] = {}
        """By their names, the tensors that index a table, and the fewest rows of any."""

    def bounded(self, indices: Value, rows: int) -> Value:
        """Notes that an index out of range is an error, which a run finds if it is an argument."""
        source = indices
        while source.origin[0] == "reshape":
            source = source.origin[1]
        self.ranges[source.name] = min(rows, self.ranges.get(source.name, rows))
        return indices

    def promote(self, x: Operand, y: Operand) -> tuple[Value, Value]:
        """Both in the type that PyTorch compares them in."""
        like = (
            torch.empty(each.shape, dtype=_TORCH_DTYPES[each.dtype], device="meta")
            if isinstance(each, Value)
            else each
            for each in (x, y)
        )
        dtype = DTYPES[torch.result_type(*like)]
        return self.convert(x, dtype), self.convert(y, dtype)


Lowering = TypeVar("Lowering", bound=Callable[..., Any])

LOWERINGS: dict[str, Callable[..., Any]] = {}
"""By the op's name without its overload. Each takes a site and then the op's own arguments. Its
result is converted to the op's type."""


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    """Names without a namespace are ATen's. An op in the table is not decomposed by PyTorch."""

    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update({name if "::" in name else f"aten::{name}": lowering for name in names})
        return lowering

    return register
