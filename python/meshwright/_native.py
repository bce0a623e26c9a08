"""Calls the native side: options become its keywords, and Ctrl-C stays possible."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeGuard, TypeVar

from meshwright import _core
from meshwright._arrays import Array, is_instance, to_native
from meshwright._xla import version

Model = str | os.PathLike[str]
"""What the command line takes: a file, a folder, a name in the hub's cache, or an executable."""
Inputs = Mapping[str, Array]
Option = Model | int | float | bool | list[str] | Mapping[str, int | str | Sequence[str]] | None
Options = Mapping[str, Option]
Result = TypeVar("Result")

_ONLY_ON_THE_COMMAND_LINE = {"outputs", "stats", "trace", "repeat", "html", "json", "ir"}
_LISTS_OF_FILES = {"data", "eval_data"}


def _value(option: Option) -> "_core.Value":
    """One of the types that the native side takes. Any other object stands for its text."""
    if is_instance(option, "jax", "sharding.Mesh"):
        return _value(dict(option.shape))  # type: ignore[union-attr]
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


def is_for_xla(options: Options) -> bool:
    return str(options.get("target")).strip().lower() == "xla"


def require_supported_jax() -> None:
    if refusal := version.refusal():
        raise _core.InputError(refusal)


def keywords(*all_options: Options) -> "_core.Keywords":
    """None and False leave an option out. One that may be repeated can stand in several."""
    pairs = [pair for options in all_options for pair in options.items()]
    for name in _ONLY_ON_THE_COMMAND_LINE.intersection(dict(pairs)):
        raise _core.InputError(f"--{name} is for the command line; here, results are returned")
    # The native side starts this Python for XLA, chat templates, Parquet and downloads.
    os.environ.setdefault("MESHWRIGHT_PYTHON", sys.executable)
    return [
        (name, _value(each))
        for name, option in pairs
        if option is not None and option is not False
        for each in (option if name in _LISTS_OF_FILES and isinstance(option, list) else [option])
    ]


def tensors(inputs: Inputs | None) -> dict[str, _core.Tensor]:
    if not isinstance(inputs or {}, Mapping):
        raise _core.InputError("the inputs must be a dict from names to arrays")
    return {name: to_native(name, value) for name, value in (inputs or {}).items()}


def in_background(work: Callable[[], Result], stop: Callable[[], None] = lambda: None) -> Result:
    """Python handles Ctrl-C only between its own steps, so this thread just waits."""
    pool = ThreadPoolExecutor(1, "meshwright")
    try:
        future = pool.submit(work)
        # A signal does not end a wait if another thread takes it, or under SA_RESTART.
        while not wait([future], timeout=0.1).done:
            pass
        return future.result()
    except KeyboardInterrupt:
        stop()
        raise
    finally:
        pool.shutdown(wait=False)


def run_job(
    job: Callable[[str, "_core.Keywords", dict[str, _core.Tensor]], Result],
    model: Model,
    inputs: Inputs | None,
    *options: Options,
) -> Result:
    arguments = os.fspath(model), keywords(*options), tensors(inputs)
    return in_background(lambda: job(*arguments))
