"""A compiled function of arrays, which JAX can trace, batch and differentiate."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from meshwright import _core
from meshwright._arrays import Array
from meshwright._exported import Exported
from meshwright._jax import logical_axes
from meshwright._native import Options, is_for_xla
from meshwright._resident import Resident

if TYPE_CHECKING:
    from meshwright._jax.on_xla import XlaFunction

Flat = Callable[..., list[Array]]
Flags = tuple[bool, ...]


def is_traced(arrays: Sequence[Array]) -> bool:
    return any(isinstance(each, jax.core.Tracer) for each in arrays)


def is_float(array: Array) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def example_of(array: Array, with_sharding: bool = False) -> jax.ShapeDtypeStruct:
    """A mesh that the example is sharded over becomes that of the program."""
    sharding = (
        getattr(array, "sharding", None) if with_sharding and not is_traced([array]) else None
    )
    return jax.ShapeDtypeStruct(
        array.shape,
        jax.dtypes.canonicalize_dtype(array.dtype),
        sharding=sharding if isinstance(sharding, jax.sharding.NamedSharding) else None,
        weak_type=getattr(array, "weak_type", False),
    )


@functools.cache
def _like_jax() -> Array:
    with jax.ensure_compile_time_eval():
        return jnp.zeros(())


def _named(inputs: Sequence[Array]) -> dict[str, Array]:
    return {f"arg{index}": array for index, array in enumerate(inputs)}


def _gathered(arrays: Sequence[Array]) -> list[Array]:
    return [each.get() if isinstance(each, Resident) else each for each in arrays]


def _chosen(values: Sequence[Any], flags: Flags) -> list[Any]:
    return [value for value, flag in zip(values, flags, strict=True) if flag]


def _placed(values: Sequence[Any], flags: Flags, others: Sequence[Any]) -> list[Any]:
    remaining = iter(values)
    return [next(remaining) if flag else other for flag, other in zip(flags, others, strict=True)]


@jax.tree_util.register_static
class _Perturbed(tuple[bool, ...]):
    """Which inputs are differentiated by. It passes among the residuals."""


class FlatFunction:
    """Its backward pass is JAX's own derivative of `function`, compiled as another such function.

    That recomputes the forward pass, since JAX's residuals of attention are quadratic. A first
    result that is a scalar is taken for a loss: its gradient comes from the same run as its value.
    """

    def __init__(
        self,
        function: Flat,
        examples: list[jax.ShapeDtypeStruct],
        options: Sequence[Options],
        state: Mapping[str, str] = {},
    ) -> None:
        self.function, self._examples = function, examples
        self._options, self._state = options, state
        self._types = [example_of(each) for each in jax.eval_shape(function, *examples)]
        self._derived: dict[tuple[Flags, Flags | None], FlatFunction] = {}
        self._is_for_xla = is_for_xla(options[-1])
        self._traceable = jax.custom_vjp(lambda *inputs: self._run_in_trace(inputs))
        self._traceable.defvjp(self._forward, self._backward, symbolic_zeros=True)

    @functools.cached_property
    def exported(self) -> Exported:
        # JAX's arrays never change.
        exported = Exported(
            "function.mlir",
            *self._options,
            version_of=lambda array: 0 if isinstance(array, jax.Array) else None,
            state=self._state,
        )
        with logical_axes.lowering_constraints():
            lowered = jax.jit(self.function, keep_unused=True).lower(*self._examples)
        exported.path.write_text(lowered.as_text(debug_info=True))
        return exported

    @functools.cached_property
    def on_xla(self) -> "XlaFunction":
        from meshwright._jax.on_xla import XlaFunction

        native = self.exported.run_job(_core.compile_for_xla, {})
        donated = [int(name.removeprefix("arg")) for name in self._state]
        return XlaFunction(native, self._options[-1].get("mesh"), donated)

    def __call__(self, *inputs: Array) -> list[Array]:
        if not is_traced(inputs):
            return self.on_xla(*inputs) if self._is_for_xla else self._run(inputs)
        return list(self._traceable(*_gathered(inputs)))

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        is_numpy = not any(isinstance(each, jax.Array | Resident) for each in inputs)
        like = (
            next((x for x in inputs if x.dtype.name == "bfloat16"), None)
            if is_numpy
            else _like_jax()
        )
        return self._in_order(self.exported.run(_named(inputs), like))

    def _in_order(self, results: dict[str, Array], gathered: bool = False) -> list[Array]:
        ordered = [results[f"result{index}"] for index in range(len(self._types))]
        return _gathered(ordered) if gathered else ordered

    def _run_in_trace(self, inputs: Sequence[Array]) -> list[Array]:
        if self._is_for_xla:
            return self.on_xla(*inputs)
        exported = self.exported

        def on_host(*arrays: Array) -> list[Array]:
            results = exported.run(
                _named(list(map(np.asarray, arrays))), np.zeros((), jnp.bfloat16)
            )
            return self._in_order(results, gathered=True)

        if not is_traced(inputs):
            return self._in_order(exported.run(_named(inputs), _like_jax()), gathered=True)
        return list(jax.pure_callback(on_host, self._types, *inputs, vmap_method="sequential"))

    def _gives_loss(self) -> bool:
        """In f16, a gradient could underflow that a scaled loss would have kept."""
        has_f16 = any(each.dtype == jnp.float16 for each in self._examples)
        return self._types[0].shape == () and is_float(self._types[0]) and not has_f16

    def _forward(self, *primals: Any) -> tuple[list[Array], Any]:
        inputs = [each.value for each in primals]
        perturbed = _Perturbed(each.perturbed and is_float(each.value) for each in primals)
        if not self._gives_loss() or not any(perturbed):
            return list(self._traceable(*inputs)), (perturbed, inputs, None)
        outputs, count = self._derive(perturbed, None)(*inputs), len(self._types)
        return outputs[:count], (perturbed, inputs, outputs[count:])

    def _backward(self, residuals: Any, cotangents: Sequence[Any]) -> tuple[Array, ...]:
        perturbed, inputs, of_loss = residuals
        seeded = tuple(not isinstance(x, SymbolicZero) and is_float(x) for x in cotangents)
        if not any(seeded) or not any(perturbed):
            return (None,) * len(inputs)
        if of_loss is not None and not any(seeded[1:]):
            gradients = _scaled(of_loss, cotangents[0])
        else:
            gradients = self._derive(perturbed, seeded)(*inputs, *_chosen(cotangents, seeded))
        return tuple(_placed(gradients, perturbed, [None] * len(inputs)))

    def _derive(self, perturbed: Flags, seeded: Flags | None) -> "FlatFunction":
        """From the inputs and the cotangents that are `seeded` to the gradients.

        For None: from the inputs to all results, and then the gradients of the first.
        """
        count, pulled = (
            len(self._examples),
            seeded or tuple(x == 0 for x in range(len(self._types))),
        )

        def derivative(*inputs: Array) -> list[Array]:
            def of_perturbed(*varied: Array) -> tuple[list[Array], list[Array]]:
                outputs = self.function(*_placed(varied, perturbed, inputs[:count]))
                return _chosen(outputs, pulled), outputs

            varied = _chosen(inputs[:count], perturbed)
            _, pull_back, outputs = jax.vjp(of_perturbed, *varied, has_aux=True)
            if seeded:
                return list(pull_back(list(inputs[count:])))
            return [*outputs, *pull_back([jnp.ones_like(outputs[0])])]

        if (perturbed, seeded) not in self._derived:
            examples = self._examples + (_chosen(self._types, seeded) if seeded else [])
            self._derived[perturbed, seeded] = FlatFunction(derivative, examples, self._options)
        return self._derived[perturbed, seeded]


def _scaled(gradients: list[Array], factor: Array) -> list[Array]:
    if not is_traced([factor]) and factor == 1:
        return gradients
    return [(factor * each).astype(each.dtype) for each in gradients]
