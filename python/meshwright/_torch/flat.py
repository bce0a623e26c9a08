"""A compiled function of tensors, which takes part in autograd."""

import functools
import importlib.util
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor

from meshwright import _core
from meshwright._exported import Exported
from meshwright._native import Options
from meshwright._torch.export import Flat, trace
from meshwright._torch.onnx import export_onnx
from meshwright._torch.translate import SEED, Translation, UnsupportedOpsError

Named = dict[str, Tensor]
_LIKE = torch.empty(0)


def _version(tensor: Tensor) -> Hashable | None:
    return None if tensor.is_inference() else (tensor._version, tensor.data_ptr())


class FlatFunction:
    """Its backward pass is another program, which recomputes the forward pass.

    A first result that is a scalar is taken for a loss: its gradients come from the same run.
    """

    def __init__(
        self,
        module: Any,
        function: Flat,
        inputs: list[Tensor],
        options: Options,
        with_gradients: bool,
        resident: bool,
    ) -> None:
        self._options, self._with_gradients = options, with_gradients
        self._version_of = _version if resident else lambda _: None
        self._translation: Translation | None = None
        self._mutated: list[str] = []
        self._outputs: list[Tensor | None] = []
        self._backward: dict[tuple[int, ...], Exported] = {}
        try:
            traced = trace(module, function, inputs, with_gradients)
        except UnsupportedOpsError as error:
            if with_gradients or not importlib.util.find_spec("onnxscript"):
                raise
            self._export_onnx(module, function, inputs, error)
            return
        self._translation, self._getters = traced.translation, traced.weights
        self._mutated, self._outputs, self.reaches = traced.mutated, traced.outputs, traced.reaches
        self.exported = self._export(self._translation.forward())

    def _export_onnx(
        self, module: Any, function: Flat, inputs: list[Tensor], error: Exception
    ) -> None:
        self.exported = Exported("module.onnx", self._options, version_of=self._version_of)
        try:
            self._getters = export_onnx(module, function, inputs, self.exported.path)
            named = {f"arg{index}": each for index, each in enumerate(inputs)}
            self.exported.run_job(_core.explain, named | self.weights())
        except (torch.onnx.OnnxExporterError, _core.InputError) as other:
            raise error from other

    def _export(self, text: str, **options: Any) -> Exported:
        exported = Exported("module.mlir", self._options, options, version_of=self._version_of)
        exported.path.write_text(text, encoding="utf-8")
        return exported

    @property
    def draws(self) -> bool:
        """Whether it takes random numbers, for dropout."""
        return self._translation is not None and self._translation.draws

    def current_weights(self) -> list[Tensor]:
        return [get() for get in self._getters.values()]

    def weights(self) -> Named:
        """The inputs other than the function's arguments."""
        named = {name: get() for name, get in self._getters.items()}
        if self.draws:
            named[SEED] = torch.randint(2**62, ())
        return {name: tensor for name, tensor in named.items() if tensor.numel()}

    def __call__(self, arguments: Named, mutates: bool = True) -> list[Tensor]:
        inputs = arguments | self.weights()
        varied = [name for name, tensor in inputs.items() if tensor.requires_grad]
        if self._with_gradients and varied:
            results = list(_Run.apply(self, inputs, varied, *(inputs[name] for name in varied)))
        else:
            results = self.in_order(self.exported.run(inputs, _LIKE))
        count = len(results) - len(self._mutated)
        with torch.no_grad():
            for name, new in zip(self._mutated if mutates else [], results[count:], strict=False):
                inputs[name].copy_(new)
        return results[:count]

    def in_order(self, results: Named) -> list[Tensor]:
        given = iter(results.values())
        return [next(given) if x is None else x for x in self._outputs] or list(given)

    @functools.cached_property
    def with_loss_gradients(self) -> Exported | None:
        """In f16, a gradient could underflow that a scaled loss would have kept."""
        assert self._translation
        text, first = self._translation.forward(), self._translation.results[0]
        is_loss = first.shape == () and first.is_float and "xf16" not in text
        return self._export(text, grad=True) if is_loss else None

    def backward(self, seeded: tuple[int, ...]) -> Exported:
        assert self._translation
        if seeded not in self._backward:
            self._backward[seeded] = self._export(self._translation.backward(seeded), grad=True)
        return self._backward[seeded]

    def is_mutated(self, name: str) -> bool:
        return name in self._mutated


class _Run(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, flat: FlatFunction, inputs: Named, varied: list[str], *_: Tensor
    ) -> tuple[Tensor, ...]:
        results = (flat.with_loss_gradients or flat.exported).run(inputs, _LIKE)
        context.flat, context.names, context.varied = flat, list(inputs), varied
        context.of_loss = flat.with_loss_gradients and [results.pop(f"grad.{x}") for x in varied]
        # Autograd refuses a backward pass once a saved tensor has been changed.
        context.save_for_backward(
            *(x.clone() if flat.is_mutated(name) else x for name, x in inputs.items())
        )
        context.set_materialize_grads(False)
        outputs = flat.in_order(results)
        pairs = zip(outputs, flat.reaches, strict=True)
        context.mark_non_differentiable(*(x for x, reached in pairs if reached.isdisjoint(varied)))
        return tuple(outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        inputs = dict(zip(context.names, context.saved_tensors, strict=True))
        given = {index: x for index, x in enumerate(cotangents) if x is not None and x.numel()}
        # They are given up, so that autograd can take them without a copy.
        gradients, context.of_loss = context.of_loss, None
        if gradients and list(given) == [0]:
            if (factor := given[0].item()) != 1:
                torch._foreach_mul_(gradients, factor)
        elif given:
            seeds = {f"cotangent{index}": each for index, each in given.items()}
            results = context.flat.backward(tuple(given)).run(inputs | seeds, _LIKE)
            gradients = [results[f"grad.{name}"] for name in context.varied]
        else:
            return (None,) * (3 + len(context.varied))
        reached = set().union(*(context.flat.reaches[index] for index in given))
        placed = zip(context.varied, gradients, strict=True)
        return (
            None,
            None,
            None,
            *(x.to(inputs[name]) if name in reached else None for name, x in placed),
        )
