"""The commands, as functions."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from meshwright import _core
from meshwright._arrays import Array, from_native, to_native
from meshwright._report import Report

Model = str | os.PathLike[str]
"""What the command line takes: a file, a folder, a name in the hub's cache, or an executable."""
Inputs = Mapping[str, Array]
Option = Model | int | float | bool | Mapping[str, int | str | Sequence[str]] | None
Result = TypeVar("Result")


def _words(command: str, model: Model, options: Mapping[str, Option]) -> list[str]:
    words = [command]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name in ("outputs", "stats", "trace", "repeat", "html", "json", "ir"):
            raise _core.InputError(f"{flag} is for the command line; here, results are returned")
        if isinstance(value, Mapping):
            joint = "+" if name == "rules" else ","
            pairs = [
                f"{key}={each if isinstance(each, int | str) else joint.join(each)}"
                for key, each in value.items()
            ]
            words += [
                f"{flag}={each}"
                for each in ([",".join(pairs)] if name in ("mesh", "rules") else pairs)
            ]
        elif value is not None and value is not False:
            words.append(flag if value is True else f"{flag}={value}")
    path = os.fspath(model)
    return [*words, "./" + path if path.startswith("-") else path]


def _native(inputs: Inputs | None) -> dict[str, _core.Tensor]:
    if not isinstance(inputs or {}, Mapping):
        raise _core.InputError("the inputs must be a dict from names to arrays")
    return {name: to_native(name, value) for name, value in (inputs or {}).items()}


def _in_background(work: Callable[[], Result], stop: Callable[[], None] = lambda: None) -> Result:
    """Python handles Ctrl-C only between its own steps, so this thread just waits."""
    pool = ThreadPoolExecutor(1, "meshwright")
    try:
        return pool.submit(work).result()
    except KeyboardInterrupt:
        stop()
        raise
    finally:
        pool.shutdown(wait=False)


def _job(
    job: Callable[[list[str], dict[str, _core.Tensor]], Result],
    command: str,
    model: Model,
    inputs: Inputs | None,
    options: Mapping[str, Option],
) -> Result:
    words, tensors = _words(command, model, options), _native(inputs)
    return _in_background(lambda: job(words, tensors))


class Program:
    """A compiled model with its weights loaded. Call it with its inputs, in order or by name."""

    def __init__(self, native: _core.Program) -> None:
        self._native = native
        self.input_names = native.input_names()

    def __call__(self, /, *ordered: Array, **named: Array) -> dict[str, Array]:
        """The outputs by name, as arrays of the inputs' framework."""
        if len(ordered) > len(self.input_names) or named.keys() & self.input_names[: len(ordered)]:
            raise _core.InputError(f"give each of these once: {', '.join(self.input_names)}")
        inputs = dict(zip(self.input_names, ordered, strict=False)) | named
        tensors = _native(inputs)
        outputs = _in_background(lambda: self._native.run(tensors), self._native.interrupt)
        return {name: from_native(tensor, inputs.values()) for name, tensor in outputs}

    @property
    def report(self) -> Report:
        """What it will cost, or after a call what that did cost."""
        return Report(self._native.report())

    def save(self, path: Model) -> None:
        """Writes the executable, without the weights."""
        self._native.save(os.fspath(path))


def compile(model: Model, inputs: Inputs | None = None, **options: Option) -> Program:
    """`inputs` are examples, which give the shapes and say which optional inputs there are."""
    return Program(_job(_core.compile, "run", model, inputs, options))


def run(model: Model, inputs: Inputs, **options: Option) -> dict[str, Array]:
    """Compiles, and runs once."""
    return compile(model, inputs, **options)(**inputs)


def check(model: Model, inputs: Inputs | None = None, **options: Option) -> Report:
    """Compares with the unsharded graph in f64. The report is false if they differ."""
    return Report(_job(_core.check, "check", model, inputs, options))


def explain(model: Model, inputs: Inputs | None = None, **options: Option) -> Report:
    """What a model will cost on a mesh, and why. Raises a RunError if it exceeds a budget."""
    return Report(_job(_core.explain, "explain", model, inputs, options))


def plan(model: Model, inputs: Inputs | None = None, **options: Option) -> Report:
    """Ranks meshes and choices for `devices` of a `machine`. Raises a RunError if none fits."""
    return Report(_job(_core.plan, "plan", model, inputs, options))
