"""`jit`: a function of JAX or PyTorch, on a mesh."""

import functools
import tempfile
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from meshwright import _jobs
from meshwright._arrays import Array, is_instance
from meshwright._core import InputError
from meshwright._export import Framework, jax_framework, torch_framework
from meshwright._jobs import Option
from meshwright._report import Report

# Stands in the place of an array, so that none is kept alive.
_ARRAY = object()


def _is_array(leaf: object) -> bool:
    return hasattr(leaf, "shape") and hasattr(leaf, "dtype")


@dataclass
class _Trace:
    """The function for one structure, shapes and types of arguments."""

    folder: tempfile.TemporaryDirectory[str]
    model: Path
    rebuild: Callable[[list[Array]], Any]
    """Puts the outputs in the structure of the function's result."""
    program: _jobs.Program | None = None


class Jitted:
    """Call it as the function. Arguments that are not arrays are built in, so each is traced."""

    def __init__(self, function: Callable[..., Any], /, **options: Option) -> None:
        if options.get("grad") or options.get("mode"):
            raise InputError("jit runs what the function computes; for gradients, use `compile`")
        functools.update_wrapper(self, function, updated=())
        self._function, self._options = function, options
        self._traces: dict[tuple[object, ...], _Trace] = {}

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        trace, inputs = self._trace(arguments, keywords)
        trace.program = trace.program or _jobs.compile(trace.model, inputs, **self._options)
        return trace.rebuild(list(trace.program(**inputs).values()))

    def explain(self, /, *arguments: Any, **keywords: Any) -> Report:
        """What a call with such arguments costs, and why."""
        trace, inputs = self._trace(arguments, keywords)
        return _jobs.explain(trace.model, inputs, **self._options)

    def check(self, /, *arguments: Any, **keywords: Any) -> Report:
        """Compares a call with the unsharded function in f64."""
        trace, inputs = self._trace(arguments, keywords)
        return _jobs.check(trace.model, inputs, **self._options)

    def _framework(self, values: list[Any]) -> Framework:
        if is_instance(self._function, "torch", "nn.Module"):
            return torch_framework(self._function)
        while values:
            value = values.pop()
            if is_instance(value, "torch", "Tensor"):
                return torch_framework(None)
            if isinstance(value, dict | list | tuple):
                values += value.values() if isinstance(value, dict) else value
        return jax_framework()

    def _trace(self, arguments: Any, keywords: Any) -> tuple[_Trace, dict[str, Array]]:
        framework = self._framework([arguments, keywords])
        leaves, structure = framework.flatten((arguments, keywords))
        arrays = [leaf for leaf in leaves if _is_array(leaf)]
        kinds = ((tuple(x.shape), str(x.dtype)) if _is_array(x) else (type(x), x) for x in leaves)
        key = (structure, *kinds)
        if key not in self._traces:
            self._traces[key] = self._export(framework, leaves, structure)
        return self._traces[key], {f"arg{index}": array for index, array in enumerate(arrays)}

    def _export(self, framework: Framework, leaves: list[Any], structure: Hashable) -> _Trace:
        def filled(template: list[Any], arrays: Any) -> list[Any]:
            remaining = iter(arrays)
            return [next(remaining) if leaf is _ARRAY else leaf for leaf in template]

        def template_of(values: list[Any]) -> list[Any]:
            return [_ARRAY if _is_array(value) else value for value in values]

        returned: list[Any] = []

        def flat(*arrays: Array) -> list[Array]:
            arguments, keywords = framework.unflatten(
                structure, filled(template_of(leaves), arrays)
            )
            results, shape = framework.flatten(self._function(*arguments, **keywords))
            returned[:] = shape, template_of(results)
            return [result for result in results if _is_array(result)]

        folder = tempfile.TemporaryDirectory(prefix="meshwright-")
        model = framework.export(
            flat, [leaf for leaf in leaves if _is_array(leaf)], Path(folder.name)
        )
        shape, template = returned
        return _Trace(
            folder, model, lambda outputs: framework.unflatten(shape, filled(template, outputs))
        )


@overload
def jit(function: Callable[..., Any], /, **options: Option) -> Jitted: ...
@overload
def jit(**options: Option) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Option) -> Any:
    """Compiles a JAX function, or a PyTorch module or function, for `mesh` and `rules`.

    Arguments and results are pytrees. A module's weights are read when it is first traced.
    """
    return functools.partial(Jitted, **options) if function is None else Jitted(function, **options)
