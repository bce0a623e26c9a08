"""A compiled model."""

import os
from collections.abc import Callable

from meshwright import _core, _native
from meshwright._arrays import Array, from_native
from meshwright._native import Inputs, Model
from meshwright._report import Report


class Program:
    """A compiled model with its weights loaded. Call it with its inputs, in order or by name."""

    def __init__(self, native: _core.Program, weights: Callable[[], Inputs] = dict) -> None:
        """`weights` gives those of a module, which each call reads again."""
        self._native, self._weights = native, weights
        supplied = weights()
        self.input_names = [name for name in native.input_names() if name not in supplied]

    def __call__(self, /, *ordered: Array, **named: Array) -> dict[str, Array]:
        """The outputs by name, as arrays of the inputs' framework."""
        if len(ordered) > len(self.input_names) or named.keys() & self.input_names[: len(ordered)]:
            raise _core.InputError(f"give each of these once: {', '.join(self.input_names)}")
        inputs = dict(zip(self.input_names, ordered, strict=False)) | named
        tensors = _native.tensors({**inputs, **self._weights()})
        outputs = _native.in_background(
            lambda: self._native.run(tensors, set(), set()), self._native.interrupt
        )
        return {name: from_native(tensor, inputs.values()) for name, tensor in outputs}

    @property
    def report(self) -> Report:
        """What it will cost, or after a call what that did cost."""
        return Report(self._native.report())

    def save(self, path: Model) -> None:
        """Writes the executable, without the weights."""
        self._native.save(os.fspath(path))
