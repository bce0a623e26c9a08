"""The commands, as functions."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeGuard, TypeVar

from meshwright import _core
from meshwright._arrays import Array, from_native, to_native
from meshwright._report import Report

Model = str | os.PathLike[str]
"""What the command line takes: a file, a folder, a name in the hub's cache, or an executable."""
Inputs = Mapping[str, Array]
Option = Model | int | float | bool | list[str] | Mapping[str, int | str | Sequence[str]] | None
Result = TypeVar("Result")


def _value(option: Option) -> "_core.Value":
    """One of the types that the native side takes. Any other object stands for its text."""
    if isinstance(option, Mapping):
        return [
            (str(key), list(each) if _is_list(each) else [str(each)])
            for key, each in option.items()
        ]
    if isinstance(option, list):
        return ",".join(map(str, option))
    if isinstance(option, float) or (isinstance(option, int) and abs(option) < 2**63):
        return option
    return os.fspath(option) if isinstance(option, os.PathLike) else f"{option}"


def _is_list(value: object) -> TypeGuard[Iterable[str]]:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _keywords(options: Mapping[str, Option]) -> "_core.Keywords":
    """None and False leave an option out."""
    for name in options.keys() & {"outputs", "stats", "trace", "repeat", "html", "json", "ir"}:
        raise _core.InputError(f"--{name} is for the command line; here, results are returned")
    return [
        (name, _value(option))
        for name, option in options.items()
        if option is not None and option is not False
    ]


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
    job: Callable[[str, "_core.Keywords", dict[str, _core.Tensor]], Result],
    model: Model,
    inputs: Inputs | None,
    options: Mapping[str, Option],
) -> Result:
    path, keywords, tensors = os.fspath(model), _keywords(options), _native(inputs)
    return _in_background(lambda: job(path, keywords, tensors))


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
    return Program(_job(_core.compile, model, inputs, options))


def run(model: Model, inputs: Inputs, **options: Option) -> dict[str, Array]:
    """Compiles, and runs once."""
    return compile(model, inputs, **options)(**inputs)


def check(model: Model, inputs: Inputs | None = None, **options: Option) -> Report:
    """Compares with the unsharded graph in f64. The report is false if they differ."""
    return Report(_job(_core.check, model, inputs, options))


def explain(model: Model, inputs: Inputs | None = None, **options: Option) -> Report:
    """What a model will cost on a mesh, and why. Raises a RunError if it exceeds a budget."""
    return Report(_job(_core.explain, model, inputs, options))


def plan(model: Model, inputs: Inputs | None = None, **options: Option) -> Report:
    """Ranks meshes and choices for `devices` of a `machine`. Raises a RunError if none fits."""
    return Report(_job(_core.plan, model, inputs, options))
