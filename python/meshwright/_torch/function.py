"""A PyTorch module or function of pytrees, as a `FlatFunction` for each set of shapes."""

import contextlib
import inspect
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from meshwright import _trees
from meshwright._call import Call, Pairs
from meshwright._core import InputError
from meshwright._native import Option
from meshwright._torch.flat import FlatFunction, Named
from meshwright._torch.objects import Hollow, tensors_in
from meshwright._trees import Template


def _unflatten(structure: Any, leaves: list[Any]) -> Any:
    return pytree.tree_unflatten(leaves, structure)


def _split(tree: Any) -> tuple[list[Tensor], Template]:
    leaves, structure = pytree.tree_flatten(tree)
    arrays, template = _trees.split(leaves, structure, _unflatten)
    return [torch.as_tensor(each) for each in arrays], template


@dataclass
class _Results:
    """The structure of what a function returns."""

    structure: Any = None
    leaves: list[Hollow] = field(default_factory=list)

    def flatten(self, returned: Any) -> list[Tensor]:
        leaves, self.structure = pytree.tree_flatten(returned)
        within = [tensors_in(leaf) for leaf in leaves]
        self.leaves = [Hollow.of(*each) for each in zip(leaves, within, strict=True)]
        return [tensor for tensors in within for tensor in tensors]

    def fill(self, tensors: list[Tensor]) -> Any:
        remaining = iter(tensors)
        leaves = [each.fill([next(remaining) for _ in each.holes]) for each in self.leaves]
        return _unflatten(self.structure, leaves)


@contextlib.contextmanager
def _keeping(tensors: list[Tensor]) -> Iterator[None]:
    """Undoes what is done to these in place."""
    copies = [each.detach().clone() for each in tensors]
    try:
        yield
    finally:
        for tensor, copy in zip(tensors, copies, strict=True):
            tensor.data.copy_(copy)


class TorchFunction:
    framework = "PyTorch"

    def __init__(
        self,
        function: Callable[..., Any],
        /,
        grad: bool = False,
        resident: bool = False,
        **options: Option,
    ) -> None:
        if "donate_argnums" in options:
            raise InputError("donate_argnums is for JAX; for PyTorch's weights there is resident")
        self._function, self._options, self._grad, self._resident = (
            function,
            options,
            grad,
            resident,
        )
        owner = function.__self__ if inspect.ismethod(function) else function
        self._module = owner if isinstance(owner, torch.nn.Module) else None
        self._traces: dict[Hashable, tuple[FlatFunction, _Results, Hashable]] = {}

    def __call__(self, arguments: Any, keywords: Any) -> Any:
        flat, results, named = self._trace(arguments, keywords)
        device = next(iter(named.values())).device if named else "cpu"
        return results.fill([each.to(device) for each in flat(named)])

    def bind(self, arguments: Any, keywords: Any) -> Call:
        flat, _, named = self._trace(arguments, keywords)
        return Call(flat.exported, named, flat.weights)

    def compare(self, arguments: Any, keywords: Any) -> Pairs:
        flat, _, named = self._trace(arguments, keywords)
        inputs = named | flat.weights()
        if flat.draws:
            raise InputError("dropout draws other numbers than PyTorch's; check after eval()")
        varied = {name: x for name, x in inputs.items() if self._grad and x.requires_grad}
        sides = []
        with _keeping([x for name, x in inputs.items() if flat.is_mutated(name)]):
            for run in (
                lambda: flat(named, mutates=False),
                lambda: _Results().flatten(self._function(*arguments, **keywords)),
            ):
                with torch.set_grad_enabled(bool(varied) and torch.is_grad_enabled()):
                    sides.append(_with_gradients(run(), varied))
        return {name: (sides[0][name], wanted) for name, wanted in sides[1].items()}

    def _trace(self, arguments: Any, keywords: Any) -> tuple[FlatFunction, _Results, Named]:
        tensors, template = _split((arguments, keywords))
        with_gradients = self._grad and torch.is_grad_enabled()
        modes = tuple(each.training for each in self._module.modules()) if self._module else ()
        autocast = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
        key = (template, with_gradients, modes, autocast, _kinds(tensors))
        flat, results, kinds = self._traces.get(key, (None, _Results(), None))
        if not flat or kinds != _kinds(flat.current_weights()):
            flat, results = self._make_trace(tensors, template, with_gradients)
            self._traces[key] = flat, results, _kinds(flat.current_weights())
        return flat, results, {f"arg{index}": x for index, x in enumerate(tensors) if x.numel()}

    def _make_trace(
        self, tensors: list[Tensor], template: Template, with_gradients: bool
    ) -> tuple[FlatFunction, _Results]:
        for kind, leaf in template.leaves:
            if tensors_in(leaf):
                raise InputError(
                    f"a {kind.__name__} holds tensors, and is not a pytree; pass those"
                )
        results = _Results()

        def on_tensors(*inputs: Tensor) -> list[Tensor]:
            arguments, keywords = template.fill(inputs)
            return results.flatten(self._function(*arguments, **keywords))

        settings = self._options, with_gradients, self._resident
        return FlatFunction(self._module, on_tensors, tensors, *settings), results


def _kinds(tensors: list[Tensor]) -> Hashable:
    return tuple((each.shape, each.dtype, each.requires_grad) for each in tensors)


def _with_gradients(results: list[Tensor], varied: Named) -> Named:
    """The results by name, and the gradients of their sum under fixed random weights."""
    named = {f"result{index}": each for index, each in enumerate(results)}
    draws = (torch.Generator().manual_seed(index) for index in range(len(results)))
    terms = [
        (each * torch.randn(each.shape, generator=draw).to(each)).sum()
        for each, draw in zip(results, draws, strict=True)
        if each.requires_grad
    ]
    if terms:
        gradients = torch.autograd.grad(terms, list(varied.values()), materialize_grads=True)
        named |= {f"grad.{name}": each for name, each in zip(varied, gradients, strict=True)}
    return named
