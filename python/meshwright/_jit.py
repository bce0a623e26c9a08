"""`jit`: a function of JAX or PyTorch, on a mesh."""

import functools
from collections.abc import Callable
from typing import Any, overload

from meshwright import _core
from meshwright._arrays import is_instance
from meshwright._call import Function
from meshwright._compare import add_comparison
from meshwright._native import Option, is_for_xla, require_supported_jax
from meshwright._report import Report


def _holds_torch_tensor(values: list[Any]) -> bool:
    while values:
        value = values.pop()
        if is_instance(value, "torch", "Tensor"):
            return True
        if isinstance(value, dict | list | tuple):
            values += value.values() if isinstance(value, dict) else value
    return False


class Jitted:
    """Call it as the function. Arguments that are not arrays are built in, so each is traced."""

    def __init__(self, function: Callable[..., Any], /, **options: Any) -> None:
        if options.get("mode"):
            raise _core.InputError("jit runs what the function computes, so it takes no mode")
        functools.update_wrapper(self, function, updated=())
        self._function, self._options = function, options
        self._in_framework: dict[bool, Function] = {}

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.for_arguments(arguments, keywords)(arguments, keywords)

    def explain(self, /, *arguments: Any, **keywords: Any) -> Report:
        """What a call with such arguments costs, and why."""
        call = self.for_arguments(arguments, keywords).bind(arguments, keywords)
        return Report(call.exported.run_job(_core.explain, call.inputs))

    def check(self, /, *arguments: Any, **keywords: Any) -> Report:
        """Compares a call with the unsharded function in f64, and with the framework itself."""
        function = self.for_arguments(arguments, keywords)
        call = function.bind(arguments, keywords)
        tolerance = {"tolerance": self._options.get("tolerance")}
        report = Report(call.exported.run_job(_core.check, call.inputs, tolerance))
        if "results" in report:
            add_comparison(report, function.framework, function.compare(arguments, keywords))
        return report

    def for_arguments(self, arguments: Any, keywords: Any) -> Function:
        """The function in the framework of these arguments."""
        is_torch = is_instance(self._function, "torch", "nn.Module") or _holds_torch_tensor(
            [arguments, keywords]
        )
        if is_torch not in self._in_framework:
            options = {x: self._options[x] for x in self._options if x != "tolerance"}
            if is_torch:
                from meshwright._torch.function import TorchFunction

                self._in_framework[is_torch] = TorchFunction(self._function, **options)
            else:
                if is_for_xla(options):
                    require_supported_jax()
                from meshwright._jax.function import JaxFunction

                self._in_framework[is_torch] = JaxFunction(self._function, **options)
        return self._in_framework[is_torch]


@overload
def jit(function: Callable[..., Any], /, **options: Option | tuple[int, ...]) -> Jitted: ...
@overload
def jit(**options: Option | tuple[int, ...]) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles a JAX function, or a PyTorch module or function, for `mesh` and `rules`.

    Arguments and results are pytrees. Beside the command line's options, there are these:

    - `grad=True` makes PyTorch's results take part in autograd, and `check` compare gradients.
    - `donate_argnums`, as in JAX, leaves the results that replace those arguments on the devices.
    - `resident=True` copies a PyTorch weight only once its version counter has changed.
    """
    return functools.partial(Jitted, **options) if function is None else Jitted(function, **options)
