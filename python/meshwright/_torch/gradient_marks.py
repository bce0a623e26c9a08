"""Writes into the graph what autograd knows and an export forgets.

That is where gradients stop (`detach`, `no_grad`), and the backward passes of `autograd.Function`s.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from meshwright._core import InputError


def _marker(name: str, schema: str) -> Any:
    """An op that gives a tensor like its first operand. It is only ever traced."""
    op = torch.library.custom_op(
        f"meshwright::{name}", lambda x, *_: x.clone(), mutates_args=(), schema=schema
    )
    op.register_fake(lambda x, *_: torch.empty_like(x))
    return op


_stop_gradient = _marker("stop_gradient", "(Tensor x) -> Tensor")
_cotangent = _marker("cotangent", "(Tensor like) -> Tensor")
_custom_gradient = _marker(
    "custom_gradient", "(Tensor x, Tensor[] inputs, Tensor cotangent, Tensor[] gradients) -> Tensor"
)


def _tensors(tree: Any) -> list[Tensor]:
    return [each for each in pytree.tree_leaves(tree) if isinstance(each, Tensor)]


class GradientMarks(TorchFunctionMode):  # type: ignore[misc]
    """Sees every op while a function is traced."""

    def __init__(self) -> None:
        super().__init__()
        self._by_edge: dict[tuple[Any, int], Tensor] = {}

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        operands = _tensors((arguments, keywords))
        if any(isinstance(each.grad_fn, BackwardCFunction) for each in operands):
            arguments, keywords = self.with_custom_gradients((arguments, keywords))
        result = function(*arguments, **(keywords or {}))

        for each in _tensors(result):
            self._by_edge.setdefault((each.grad_fn, each.output_nr), each)
        if not any(each.requires_grad for each in operands):
            return result

        def stopped(x: Tensor) -> Tensor:
            is_new = all(x is not each for each in operands)
            return (
                _stop_gradient(x) if is_new and x.is_floating_point() and not x.requires_grad else x
            )

        return pytree.tree_map_only(Tensor, stopped, result) if _tensors(result) else result

    def with_custom_gradients(self, tree: Any) -> Any:
        """Marks the results of `autograd.Function`s, which no op was seen to give."""

        def marked(x: Tensor) -> Tensor:
            if not isinstance(x.grad_fn, BackwardCFunction):
                return x
            edge = (x.grad_fn, x.output_nr)
            if edge not in self._by_edge:
                self._by_edge[edge] = self._trace_backward(x)
            return self._by_edge[edge]

        return pytree.tree_map_only(Tensor, marked, tree)

    def _trace_backward(self, result: Tensor) -> Tensor:
        context = result.grad_fn
        if type(context).__name__ == "CheckpointFunctionBackward":
            raise InputError("a reentrant checkpoint cannot be traced; pass use_reentrant=False")
        with torch.no_grad():
            cotangent = _cotangent(result)
            cotangents = [
                cotangent if index == result.output_nr else torch.zeros(x.shape, dtype=x.dtype)
                for index, x in enumerate(context._input_metadata)
            ]
            returned = context.apply(*cotangents)
            returned = returned if isinstance(returned, tuple) else (returned,)
            needed = [
                x for x, needs in zip(returned, context.needs_input_grad, strict=False) if needs
            ]
            inputs = [self._tensor_at(*edge) for edge in context.next_functions if edge[0]]
            gradients = [
                torch.zeros_like(x)
                if gradient is None
                else gradient.sum_to_size(x.shape).to(x.dtype)
                for x, gradient in zip(inputs, needed, strict=True)
            ]
        with torch.enable_grad():
            return _custom_gradient(result, inputs, cotangent, gradients)

    def _tensor_at(self, node: Any, index: int) -> Tensor:
        if hasattr(node, "variable"):
            return node.variable
        if (node, index) not in self._by_edge:
            raise InputError(f"the result of {node.name()} goes unused into an autograd.Function")
        return self._by_edge[node, index]
