"""A module that the compiler wrote, as a function of JAX on sharded arrays."""

import functools
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo

from . import kernels

_DTYPES = {"bool": "bool", "bf16": "bfloat16"}
_KINDS = {"f": "float", "i": "int", "u": "uint"}


@dataclass(frozen=True)
class Port:
    """An argument or a result."""

    name: str
    shape: tuple[int, ...]
    dtype: Any
    source_dtype: Any
    """As in the program's source. An unsigned type differs from the `dtype` that holds it."""
    is_weight: bool
    spec: jax.sharding.PartitionSpec

    @classmethod
    def read(cls, fields: Any) -> "Port":
        dtypes = (
            jnp.dtype(_DTYPES.get(name) or _KINDS[name[0]] + name[1:])
            for name in (fields["dtype"], fields["source_dtype"])
        )
        spec = jax.sharding.PartitionSpec(*(tuple(axes) or None for axes in fields["axes"]))
        return cls(
            fields["name"],
            tuple(fields["shape"]),
            next(dtypes),
            next(dtypes),
            fields["is_weight"],
            spec,
        )


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        (quoted,) = re.findall(r'mw\.interface = ("[^"]*")', text[: text.index("\n")])
        with mlir.make_ir_context():
            interface = json.loads(ir.StringAttr(ir.Attribute.parse(quoted)).value)
        self.platform: str = interface["platform"]
        self.axes: dict[str, int] = dict(interface["mesh"])
        self.arguments = [Port.read(each) for each in interface["arguments"]]
        self.results = [Port.read(each) for each in interface["results"]]

    def default_mesh(self) -> jax.sharding.Mesh:
        """The first of JAX's devices. Raises a ValueError if there are too few."""
        count, devices = math.prod(self.axes.values()), jax.devices()
        if count > len(devices):
            raise ValueError(
                f"the mesh has {count} devices, but JAX has {len(devices)}; for more on a CPU, set "
                f"JAX_NUM_CPU_DEVICES={count} before JAX starts"
            )
        axes = self.axes or {"device": 1}
        automatic = (jax.sharding.AxisType.Auto,) * len(axes)
        return jax.make_mesh(tuple(axes.values()), tuple(axes), automatic, devices=devices[:count])

    def call(self, mesh: Any, arrays: Sequence[Any], dtypes: Sequence[Any]) -> list[Any]:
        """For use under `jax.jit`. Arguments are converted, and the results get these types."""
        types = tuple(
            jax.core.ShapedArray(jax.NamedSharding(mesh, port.spec).shard_shape(port.shape), dtype)
            for port, dtype in zip(self.results, dtypes, strict=True)
        )
        on_each_device = jax.shard_map(
            functools.partial(_per_device.bind, module=self, types=types),
            mesh=mesh,
            in_specs=tuple(port.spec for port in self.arguments),
            out_specs=[port.spec for port in self.results],
            check_vma=False,
        )
        if jax.sharding.AxisType.Explicit in mesh.axis_types:
            shardings = [jax.NamedSharding(mesh, port.spec) for port in self.arguments]
            arrays = jax.sharding.reshard(list(arrays), shardings)
        return list(on_each_device(*arrays))


def _converted(value: Any, like: Any) -> Any:
    return value if value.type == like else stablehlo.convert(like, value)


def _lower(context: Any, *operands: Any, module: Module, types: Any) -> list[Any]:
    """Merges the module's functions into JAX's, with fused kernels in those that are marked."""
    into = context.module_context
    source = ir.Module.parse(module.text, into.context)
    symbols = ir.SymbolTable(source.operation)
    for name in "main", "mesh":
        symbols.erase(symbols[name])
    entry = symbols["per_device"]
    ir.SymbolTable.set_symbol_name(entry, "main")
    signature = ir.FunctionType(ir.TypeAttr(entry.attributes["function_type"]).value)
    functions = [each.operation for each in source.body]
    name = mlir.merge_mlir_modules(into.module, "meshwright", source, dst_symtab=into.symbol_table)
    for function in functions:
        if "mw.kernel" in function.attributes:
            _replace_body(context, function.opview, module.platform)
    given = [_converted(*each) for each in zip(operands, signature.inputs, strict=True)]
    call = func.CallOp(signature.results, ir.FlatSymbolRefAttr.get(name), given)
    wanted = [ir.RankedTensorType.get(x.shape, mlir.dtype_to_ir_type(x.dtype)) for x in types]
    return [_converted(*each) for each in zip(call.results, wanted, strict=True)]


def _replace_body(context: Any, function: Any, platform: str) -> None:
    marks = {name: function.attributes[f"mw.{name}"].value for name in ("kernel", "pass", "scale")}
    kernel = functools.partial(
        kernels.KERNELS[marks["kernel"], marks["pass"]],
        scale=marks["scale"],
        interpret=tuple(context.module_context.platforms) != (platform,),
    )

    def avals(types: Any) -> list[Any]:
        dtypes = {"bf16": jnp.bfloat16, "f16": jnp.float16, "f32": jnp.float32}
        return [jax.core.ShapedArray(tuple(x.shape), dtypes[str(x.element_type)]) for x in types]

    block = function.entry_block
    for op in reversed(list(block.operations)):
        op.erase()
    inner = context.replace(
        primitive=None,
        avals_in=avals(function.type.inputs),
        avals_out=avals(function.type.results),
        tokens_out=None,
    )
    with ir.InsertionPoint(block):
        func.return_(list(mlir.lower_fun(kernel, multiple_results=True)(inner, *block.arguments)))


def _batch(arrays: Any, dims: Any, **parameters: Any) -> tuple[Any, list[int]]:
    """The devices take the elements of a batch one after another."""
    batched = {x: jnp.moveaxis(arrays[x], dim, 0) for x, dim in enumerate(dims) if dim is not None}
    results = jax.lax.map(
        lambda own: _per_device.bind(
            *(own.get(x, each) for x, each in enumerate(arrays)), **parameters
        ),
        batched,
    )
    return results, [0] * len(results)


_per_device = Primitive("meshwright")
_per_device.multiple_results = True
_per_device.def_abstract_eval(
    lambda *_, module, types: [jax.typeof(jax.ShapeDtypeStruct(x.shape, x.dtype)) for x in types]
)
mlir.register_lowering(_per_device, _lower)
batching.primitive_batchers[_per_device] = _batch
