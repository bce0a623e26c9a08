"""Results that stay on the devices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from meshwright._arrays import Array
from meshwright._core import InputError


class Resident:
    """A result that is still sharded over the devices, in the memory of a donated argument.

    Passing it to the next call copies nothing, and gives it up. Any other use gathers it first.
    """

    def __init__(self, shape: tuple[int, ...], dtype: Any, read: Callable[[], Array]) -> None:
        self.shape, self.dtype, self.ndim = shape, dtype, len(shape)
        self._read: Callable[[], Array] | None = read
        self._array: Array = None

    def get(self) -> Array:
        """The whole array. Under `mpirun`, every process must ask for it."""
        if self._array is None:
            if self._read is None:
                raise InputError("this array was donated to a later call; use that call's result")
            self._array = self._read()
        return self._array

    def leave_devices(self, *, is_donated: bool) -> None:
        """Called before its memory is written again."""
        if not is_donated:
            self.get()
        self._read = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.get(), dtype, copy=copy or None)

    def __dlpack__(self, **options: Any) -> Any:
        return self.get().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.get().__dlpack_device__()

    def __float__(self) -> float:
        return float(self.get())

    def __int__(self) -> int:
        return int(self.get())

    def __repr__(self) -> str:
        return f"Resident({self.dtype}{list(self.shape)})"
