"""A JAX function of pytrees, as a `FlatFunction` for each set of shapes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from meshwright import _trees
from meshwright._arrays import Array
from meshwright._call import Call, Pairs
from meshwright._core import InputError
from meshwright._jax import donation, keys, nnx
from meshwright._jax.flat import FlatFunction, example_of, is_float, is_traced
from meshwright._jax.logical_axes import LogicalAxes
from meshwright._native import Option, Options, is_for_xla
from meshwright._trees import Template


def _split(tree: Any) -> tuple[list[Array], Template]:
    return _trees.split(*jax.tree.flatten(tree), jax.tree.unflatten)


@dataclass
class _Trace:
    flat: FlatFunction
    captured: list[Array]
    """Tracers of an outer transformation that the function closes over. They are further inputs."""
    results: Template
    result_key_types: list[Any]

    def inputs(self, arrays: list[Array]) -> list[Array]:
        return keys.unwrap([*arrays, *self.captured])


class JaxFunction:
    framework = "JAX"

    def __init__(
        self,
        function: Callable[..., Any],
        /,
        donate_argnums: int | Sequence[int] = (),
        grad: bool = False,
        **options: Option,
    ) -> None:
        self._function, self._checks_gradients = function, grad
        self._options: Options = options
        self._follows_shardings = not is_for_xla(options) or not options.get("mesh")
        """On XLA's devices, the arrays may be sharded as an earlier call's results were."""
        if is_for_xla(options):
            from meshwright._jax.on_xla import options_for_devices

            self._options = options_for_devices(options)
        self._donated = [donate_argnums] if isinstance(donate_argnums, int) else donate_argnums
        self._traces: dict[Hashable, _Trace] = {}

    def __call__(self, arguments: Any, keywords: Any) -> Any:
        modules = nnx.Modules(self._function, arguments, keywords)
        trace, inputs = self._trace(modules)
        outputs = keys.wrap(trace.flat(*inputs), trace.result_key_types)
        return modules.finish(trace.results.fill(outputs))

    def bind(self, arguments: Any, keywords: Any) -> Call:
        trace, inputs = self._trace(nnx.Modules(self._function, arguments, keywords))
        if is_traced(inputs):
            raise InputError("this needs concrete arrays, so it cannot be inside jax.jit or grad")
        return Call(trace.flat.exported, {f"arg{index}": x for index, x in enumerate(inputs)})

    def compare(self, arguments: Any, keywords: Any) -> Pairs:
        trace, inputs = self._trace(nnx.Modules(self._function, arguments, keywords))
        # Copies in the host's memory are never given up to a call.
        inputs = [np.asarray(each) for each in inputs]
        ours, theirs = trace.flat, jax.jit(trace.flat.function)
        wanted = theirs(*inputs)
        results = zip(ours(*inputs), wanted, strict=True)
        pairs = {f"result{index}": pair for index, pair in enumerate(results)}
        if self._checks_gradients:
            draw = np.random.default_rng(0).standard_normal
            cotangents = [
                draw(x.shape).astype(x.dtype) if is_float(x) else np.zeros(x.shape, jax.float0)
                for x in wanted
            ]
            both = (jax.vjp(each, *inputs)[1](cotangents) for each in (ours, theirs))
            for index, pair in enumerate(zip(*both, strict=True)):
                if is_float(inputs[index]):
                    pairs[f"grad.arg{index}"] = pair
        return pairs

    def _trace(self, modules: nnx.Modules) -> tuple[_Trace, list[Array]]:
        arrays, template = _split(modules.arguments)
        key = (template, modules.graph, *((array.shape, array.dtype) for array in arrays))
        trace = self._traces.get(key) or self._make_trace(modules, arrays, template)
        if not trace.captured:
            self._traces[key] = trace
        return trace, trace.inputs(arrays)

    def _make_trace(self, modules: nnx.Modules, arrays: list[Array], template: Template) -> _Trace:
        if self._donated and modules.graph:
            raise InputError("donate_argnums cannot take NNX modules; pass nnx.split's state")
        axes, key_types = LogicalAxes(self._options.get("rules")), keys.types_of(arrays)
        returned: list[Any] = []

        def on_arrays(*inputs: Array) -> list[Array]:
            outputs, results = _split(modules.call(*template.fill(keys.wrap(inputs, key_types))))
            returned[:] = results, keys.types_of(outputs)
            return keys.unwrap(outputs)

        examples = [example_of(each, self._follows_shardings) for each in keys.unwrap(arrays)]
        with axes.recording_constraints():
            closed = jax.make_jaxpr(on_arrays)(*examples)
        results, result_key_types = returned
        captured = [each for each in closed.consts if is_traced([each])]
        function = _with_captures_as_inputs(closed, len(examples), keys.types_of(captured))
        state = donation.match(template.fill(arrays)[0], self._donated, results, closed.out_avals)
        flat = FlatFunction(
            function,
            examples + [example_of(each) for each in keys.unwrap(captured)],
            axes.options_for(modules.arguments, self._options),
            state,
        )
        return _Trace(flat, captured, results, result_key_types)


def _with_captures_as_inputs(
    closed: ClosedJaxpr, count: int, key_types: list[Any]
) -> Callable[..., list[Array]]:
    jaxpr, constants = closed.jaxpr, [None if is_traced([x]) else x for x in closed.consts]

    def function(*inputs: Array) -> list[Array]:
        captured = iter(keys.wrap(inputs[count:], key_types))
        values = [next(captured) if each is None else each for each in constants]
        return list(jaxpr_as_fun(ClosedJaxpr(jaxpr, values))(*inputs[:count]))

    return function
