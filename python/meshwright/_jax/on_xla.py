"""A program that XLA runs on JAX's own devices."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from meshwright import _core, _native
from meshwright._arrays import Array, from_native
from meshwright._native import Inputs, Model, Options
from meshwright._report import Report
from meshwright._xla.module import Module, Port


def options_for_devices(options: Options) -> Options:
    """The architecture is by default the platform of the mesh's devices."""
    mesh: Any = options.get("mesh")
    device = mesh.devices.flat[0] if isinstance(mesh, jax.sharding.Mesh) else jax.devices()[0]
    return {
        **options,
        "arch": options.get("arch") or {"gpu": "cuda"}.get(device.platform, device.platform),
    }


class XlaFunction:
    """Takes and gives arrays in the order of the module's arguments and results."""

    def __init__(self, native: _core.XlaModule, mesh: object, donated: Sequence[int] = ()) -> None:
        self.native, self.module = native, Module(native.text)
        try:
            self.mesh = mesh if isinstance(mesh, jax.sharding.Mesh) else self.module.default_mesh()
        except ValueError as error:
            raise _core.InputError(str(error)) from error
        self.jitted = jax.jit(
            self._call,
            out_shardings=[self.sharding_of(port) for port in self.module.results],
            donate_argnums=tuple(donated),
        )

    def sharding_of(self, port: Port) -> jax.NamedSharding:
        return jax.NamedSharding(self.mesh, port.spec)

    def _call(self, *arrays: Array) -> list[Array]:
        dtypes = [jax.dtypes.canonicalize_dtype(port.source_dtype) for port in self.module.results]
        return self.module.call(self.mesh, arrays, dtypes)

    def place(self, port: Port, array: Array) -> Array:
        """An array that is elsewhere moves from device to device."""
        if np.shape(array) != port.shape:
            raise _core.InputError(
                f"'{port.name}' has shape {list(np.shape(array))}, "
                f"but the model expects {list(port.shape)}"
            )
        sharding = self.sharding_of(port)
        if isinstance(array, jax.core.Tracer) or getattr(array, "sharding", None) == sharding:
            return array
        if isinstance(array, jax.Array) and (sharding.is_fully_addressable or array.committed):
            return jax.device_put(array, sharding)
        return jax.make_array_from_callback(port.shape, sharding, np.asarray(array).__getitem__)

    def __call__(self, *arrays: Array) -> list[Array]:
        return list(self.jitted(*map(self.place, self.module.arguments, arrays)))


class XlaProgram:
    """What `compile` gives for this target. It is called as a `Program` is, also under `jax.jit`.

    `weights` are sharded arrays, and a call may replace any of them by name. `jax.grad` passes
    through the output `loss`, to the weights.
    """

    def __init__(self, model: Model, inputs: Inputs | None, options: Options) -> None:
        self._arguments = model, inputs, options_for_devices(options)
        self._function = self._compile()
        ports, like = self._function.module.arguments, [np.zeros((), jax.numpy.bfloat16)]
        self.input_names = [port.name for port in ports if not port.is_weight]
        self.weights = {
            port.name: self._function.place(
                port, from_native(self._function.native.weight(index), like)
            )
            for index, port in enumerate(ports)
            if port.is_weight
        }
        self._run = jax.custom_vjp(lambda named: _by_name(self._function, named))
        self._run.defvjp(self._forward, self._backward, symbolic_zeros=True)

    def _compile(self, **further: Any) -> XlaFunction:
        model, inputs, options = self._arguments
        native = _native.run_job(_core.compile_for_xla, model, inputs, {**options, **further})
        return XlaFunction(native, options.get("mesh"))

    @functools.cached_property
    def _with_gradients(self) -> XlaFunction:
        return self._compile(grad=True)

    def __call__(self, /, *ordered: Array, **named: Array) -> dict[str, Array]:
        inputs = dict(zip(self.input_names, ordered, strict=False)) | named
        once = len(inputs) == len(ordered) + len(named)
        if not once or inputs.keys() - self.weights.keys() != set(self.input_names):
            raise _core.InputError(f"give each of these once: {', '.join(self.input_names)}")
        ports = self._function.module.arguments
        given = self.weights | inputs
        return dict(self._run({x.name: self._function.place(x, given[x.name]) for x in ports}))

    def _forward(self, primals: Mapping[str, Any]) -> tuple[dict[str, Array], Any]:
        named = {name: each.value for name, each in primals.items()}
        return _by_name(self._function, named), named

    def _backward(self, named: Inputs, cotangents: Mapping[str, Any]) -> tuple[dict[str, Array]]:
        seeded = [
            x
            for x in cotangents
            if not isinstance(cotangents[x], jax.custom_derivatives.SymbolicZero)
        ]
        results = _by_name(self._with_gradients, named)
        if seeded != list(results)[:1]:
            raise _core.InputError(f"only '{next(iter(results))}' has a gradient, and not {seeded}")
        factor = cotangents[seeded[0]]
        return (
            {
                name: (factor * results[f"grad.{name}"]).astype(x.dtype)
                if f"grad.{name}" in results
                else None
                for name, x in named.items()
            },
        )

    @property
    def report(self) -> Report:
        """What it will cost."""
        return Report(self._function.native.report())

    def save(self, path: Model) -> None:
        """Writes the module, without the weights."""
        self._function.native.save(str(path))


def _by_name(function: XlaFunction, named: Inputs) -> dict[str, Array]:
    results = function(*(named[port.name] for port in function.module.arguments))
    return dict(zip((port.name for port in function.module.results), results, strict=True))
