"""Carries Flax's logical axis names, on weights and in constraints, over to the program."""

import contextlib
import contextvars
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxlib.mlir.dialects import stablehlo

from meshwright._arrays import Array, is_instance
from meshwright._native import Option, Options
from meshwright._trees import is_array

_DEFAULT_NAMES = {"batch", "length", "embed", "heads", "kv_heads", "kv", "mlp", "vocab", "expert"}

# JAX caches traces, so it may meet this primitive later by itself. It is then the identity.
_is_for_meshwright = contextvars.ContextVar("lowering for meshwright", default=False)


def _lower(_: Any, x: Any, *, names: tuple[str, ...]) -> Any:
    if not _is_for_meshwright.get():
        return [x]
    text = mlir.ir.StringAttr.get(",".join(names))
    return stablehlo.CustomCallOp([x.type], [x], "mw.constrain", backend_config=text).results


def _batch(arrays: Any, dims: Any, *, names: tuple[str, ...]) -> tuple[Array, int]:
    return _constrain.bind(*arrays, names=(*names[: dims[0]], "", *names[dims[0] :])), dims[0]


_constrain = Primitive("meshwright_constrain")
_constrain.def_impl(lambda x, names: x)
_constrain.def_abstract_eval(lambda x, names: x)
ad.deflinear2(_constrain, lambda cotangent, _, names: [_constrain.bind(cotangent, names=names)])
batching.primitive_batchers[_constrain] = _batch
mlir.register_lowering(_constrain, _lower)


@contextlib.contextmanager
def lowering_constraints() -> Iterator[None]:
    token = _is_for_meshwright.set(True)
    try:
        yield
    finally:
        _is_for_meshwright.reset(token)


def _names_on(box: Any) -> Sequence[Any] | None:
    if is_instance(box, "flax.core.meta", "Partitioned"):
        return tuple(box.names)
    if is_instance(box, "flax.nnx", "Variable"):
        names = box.get_metadata().get("out_sharding")
        return names if isinstance(names, tuple) else None
    return None


class LogicalAxes:
    """Under a mesh of JAX's, Flax shards by itself, and this does nothing."""

    def __init__(self, rules: Option) -> None:
        self._spmd: Any = sys.modules.get("flax.linen.spmd")
        self._is_active = "flax" in sys.modules and jax.sharding.get_abstract_mesh().empty
        self._flax_rules = self._spmd.get_logical_axis_rules() if self._spmd and not rules else ()
        self._used: set[str] = set()
        self._unknown: set[str] = set()
        # None stands for a file or a preset, which judges the names itself.
        self._known: set[str] | None = _DEFAULT_NAMES
        if self._flax_rules:
            self._known = {name for name, _ in self._flax_rules}
        elif isinstance(rules, Mapping):
            self._known = set(rules)
        elif rules:
            self._known = set(re.findall(r"(\w+)\s*=", str(rules))) or None

    def _translate(self, names: Sequence[Any]) -> tuple[str, ...]:
        named = {name for name in names if isinstance(name, str)}
        known = named if self._known is None else named & self._known
        self._used |= known
        self._unknown |= named - known
        return tuple(name if name in known else "" for name in names)

    def _record(self, names: Sequence[Any] | None, x: Array, **_: Any) -> Array:
        if names is None:
            return x
        ours = self._translate([*names, *[None] * (x.ndim - len(names))])
        # Without a rule of Flax's, a name that ours lack must not keep its dimension whole.
        is_understood = self._flax_rules or self._unknown.isdisjoint(names)
        return _constrain.bind(x, names=ours) if is_understood else x

    @contextlib.contextmanager
    def recording_constraints(self) -> Iterator[None]:
        """Flax skips `with_logical_constraint` unless it has rules, so it gets a placeholder."""
        with contextlib.ExitStack() as stack:
            if self._is_active and self._spmd:
                hook = "_with_sharding_constraint_one_fallback"
                stack.enter_context(mock.patch.object(self._spmd, hook, self._record))
                rules = self._flax_rules or [("", None)]
                stack.enter_context(sys.modules["flax.linen"].logical_axis_rules(rules))
            yield

    def options_for(self, arguments: Any, given: Options) -> list[Options]:
        """The user's options, after those that name the boxed arguments' axes."""
        axes, count = {}, 0
        boxes = jax.tree.leaves(arguments, is_leaf=lambda x: _names_on(x) is not None)
        for box in boxes if self._is_active else []:
            for array in filter(is_array, jax.tree.leaves(box)):
                names = _names_on(box)
                if names and len(names) == len(array.shape) and any(ours := self._translate(names)):
                    axes[f"arg{count}"] = ",".join(name or "_" for name in ours)
                count += 1
        if self._unknown and not self._flax_rules:
            names = ", ".join(sorted(self._unknown))
            warnings.warn(f"no rule names these logical axes of Flax's: {names}", stacklevel=2)
        rules = [
            f"{name}={'+'.join([to] if isinstance(to, str) else to or ['none'])}"
            for name, to in self._flax_rules
            if name in self._used
        ]
        return [{"axes": axes or None, "rules": ",".join(rules) or None}, given]
