"""A function of arrays that a framework has written to a file, for fixed shapes."""

import functools
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path

from meshwright import _core, _native
from meshwright._arrays import Array, from_native
from meshwright._native import Inputs, Options, Result
from meshwright._resident import Resident


class Exported:
    """Compiles at its first run, and copies to the devices only what they do not hold yet."""

    def __init__(
        self,
        file: str,
        *options: Options,
        version_of: Callable[[Array], Hashable | None] = lambda _: None,
        state: Mapping[str, str] = {},
    ) -> None:
        """An input is copied again unless it is the same object, of a version other than None.

        `state` names, for each donated input, the result that takes its memory.
        """
        self._folder = tempfile.TemporaryDirectory(prefix="meshwright-")
        self.path = Path(self._folder.name) / file
        self.options = [*options, {"state": state or None}]
        self._version_of, self._state = version_of, state
        self._program: _core.Program | None = None
        self._held: dict[str, tuple[weakref.ref[Array], Hashable]] = {}
        self._lock = threading.RLock()

    def run_job(
        self,
        job: Callable[[str, "_core.Keywords", dict[str, _core.Tensor]], Result],
        inputs: Inputs,
        *options: Options,
    ) -> Result:
        return _native.run_job(job, self.path, inputs, *self.options, *options)

    def run(self, inputs: Inputs, like: Array) -> dict[str, Array]:
        """The results by name, as arrays of the same framework as `like`."""
        with self._lock:
            program = self._program = self._program or self.run_job(_core.compile, inputs)
            kept = {name for name, array in inputs.items() if self._holds(name, array)}
            tensors = _native.tensors({x: inputs[x] for x in inputs if x not in kept})
            self._release_state(inputs)
            self._held.clear()
            outputs = _native.in_background(
                lambda: program.run(tensors, kept, set(self._state.values())), program.interrupt
            )
            results = {name: from_native(tensor, [like]) for name, tensor in outputs}
            for name, array in inputs.items():
                if result := self._state.get(name):
                    read = functools.partial(self._read, program, result, like)
                    array = results[result] = Resident(tuple(array.shape), array.dtype, read)
                if (version := self._version(name, array)) is not None:
                    self._held[name] = weakref.ref(array), version
            return results

    def _version(self, name: str, array: Array) -> Hashable | None:
        return "resident" if name in self._state else self._version_of(array)

    def _holds(self, name: str, array: Array) -> bool:
        held, version = self._held.get(name, (None, None))
        return held is not None and held() is array and version == self._version(name, array)

    def _release_state(self, inputs: Inputs) -> None:
        for name in self._state:
            if name in self._held and (resident := self._held[name][0]()) is not None:
                resident.leave_devices(is_donated=resident is inputs[name])

    def _read(self, program: _core.Program, result: str, like: Array) -> Array:
        with self._lock:
            return from_native(program.read(result), [like])
