"""Writes, reads and compares safetensors files with NumPy alone, which has no bf16."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
STORAGE = {"f64": "f8", "f32": "f4", "f16": "f2", "bf16": "u2", "i64": "i8", "i32": "i4"}
CHUNK = 1 << 22


@dataclass(frozen=True)
class Spec:
    name: str
    dtype: str
    shape: tuple[int, ...]

    def encode(self, values: Array) -> Array:
        if self.dtype == "bf16":
            return np.asarray(np.asarray(values, "f4").view("u4") >> 16, "u2")
        return np.asarray(values, STORAGE[self.dtype])


def write(path: Path, specs: list[Spec], values_of: Callable[[Spec], Array | None]) -> None:
    """Values are broadcast to their shapes. None gives zeros, which take no room on the disk."""
    header, end = {}, 0
    for spec in specs:
        size = math.prod(spec.shape) * np.dtype(STORAGE[spec.dtype]).itemsize
        offsets = [end, end := end + size]
        header[spec.name] = {
            "dtype": spec.dtype.upper(),
            "shape": spec.shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for spec in specs:
            if (values := values_of(spec)) is None:
                file.seek(math.prod(spec.shape) * np.dtype(STORAGE[spec.dtype]).itemsize, 1)
            else:
                file.write(np.broadcast_to(spec.encode(values), spec.shape).tobytes())
        file.truncate(8 + len(text) + end)
    partial.replace(path)


def read(path: Path) -> dict[str, Array]:
    """The tensors as they are stored, mapped and not loaded. `widened` gives their values."""
    data = np.memmap(path, "u1", "r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    return {
        name: data[start:][slice(*entry["data_offsets"])]
        .view(STORAGE[entry["dtype"].lower()])
        .reshape(entry["shape"])
        for name, entry in header.items()
    }


def widened(stored: Array) -> Array:
    if stored.dtype == "u2":
        return np.asarray(stored.astype("u4") << 16).view("f4")
    return np.array(stored, "f4" if stored.dtype == "f2" else stored.dtype)


def _chunks(stored: Array) -> Iterator[Array]:
    flat = stored.reshape(-1)
    for first in range(0, flat.size, CHUNK):
        yield widened(flat[first : first + CHUNK]).astype("f4", copy=False)


def relative_error(got: Array, expected: Array) -> float:
    """The larger of two ratios of the difference to `expected`: of their norms, which sees many
    small errors, and of their largest elements, which sees one large one. NaN makes it infinite."""
    if got.shape != expected.shape:
        return math.inf
    squares, largest = np.zeros(2), np.zeros(2)
    for ours, theirs in zip(_chunks(got), _chunks(expected), strict=True):
        for which, values in enumerate([ours - theirs, theirs]):
            if not math.isfinite(most := float(np.abs(values).max())):
                return math.inf
            largest[which] = max(largest[which], most)
            scaled = values / most if most else values
            squares[which] += float(scaled @ scaled) * most**2
    if largest[1] == 0:
        return math.inf if largest[0] else 0.0
    return max(math.sqrt(squares[0] / squares[1]), float(largest[0] / largest[1]))


def worst_error(got: Path, expected: Path) -> tuple[float, str]:
    """Over all tensors of `expected`, with the name of the one that has it."""
    ours = read(got)
    return max(
        (relative_error(ours[name], theirs) if name in ours else math.inf, name)
        for name, theirs in read(expected).items()
    )
