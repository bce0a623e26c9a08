"""Traces a function of tensors with `torch.export`, and finds the weights that it reads."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.export.graph_signature import InputKind, OutputKind

from meshwright._core import InputError
from meshwright._torch.gradient_marks import GradientMarks
from meshwright._torch.lower.site import LOWERINGS
from meshwright._torch.origins import Origins
from meshwright._torch.translate import Argument, Translation

Flat = Callable[..., list[Tensor]]
_PREFIX = "module."
_ALSO_DECOMPOSED = [
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_functional",
    "_native_batch_norm_legit_no_training",
    "native_group_norm",
]
"""PyTorch can decompose these too, though by default it does not."""


class Wrapper(torch.nn.Module):  # type: ignore[misc]
    """Holds a module so that its parameters are exported as such, and its mode stays as it is."""

    def __init__(self, module: torch.nn.Module | None, function: Flat) -> None:
        super().__init__()
        self.module, self.training, self._function = module, False, function

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        return self._function(*inputs)


@dataclass
class Traced:
    translation: Translation
    weights: dict[str, Callable[[], Tensor]]
    """By name, what gives each weight as it is now."""
    outputs: list[Tensor | None]
    """For each result, None, or the tensor itself if it has no elements."""
    mutated: list[str]
    """The arguments and weights that the last results are new values of."""
    reaches: list[set[str]]
    """For each result, the arguments and weights that its gradient flows to."""


def attribute_getter(module: torch.nn.Module, path: str) -> Callable[[], Any]:
    return functools.partial(functools.reduce, getattr, path.split("."), module)


def _decompositions() -> Any:
    table = torch.export.default_decompositions()
    further = torch._decomp.get_decompositions(
        [getattr(torch.ops.aten, x) for x in _ALSO_DECOMPOSED]
    )
    table.update(further)
    for op in [each for each in table if each._schema.name in LOWERINGS]:
        table.pop(op)
    return table


def trace(module: Any, function: Flat, inputs: list[Tensor], with_gradients: bool) -> Traced:
    """Raises an UnsupportedOpsError, or what `torch.export` does."""
    origins, marks = Origins(), GradientMarks()

    def observed(*tensors: Tensor) -> list[Tensor]:
        with origins:
            if not with_gradients:
                return function(*tensors)
            with marks:
                results = function(*tensors)
            return list(marks.with_custom_gradients(results))

    # The exporter takes one tensor in two places for one input.
    examples = tuple(
        each.detach().clone().requires_grad_(with_gradients and each.requires_grad)
        for each in inputs
    )
    wrapper = Wrapper(module, observed)
    with (
        torch.set_grad_enabled(with_gradients),
        torch.fx.traceback.preserve_node_meta(),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.export.export(wrapper, examples, strict=False)
        literals = _literals_of(program)
        program = program.run_decompositions(_decompositions())
    program.graph.eliminate_dead_code()
    return _Signature(program, module, examples, origins.captured, literals).translate()


def _literals_of(program: Any) -> set[str]:
    """The constants that the function itself makes, as with `torch.tensor([1, 2])`."""
    targets = program.graph_signature.inputs_to_lifted_tensor_constants
    fresh = program.graph.find_nodes(
        op="call_function", target=torch.ops.aten.lift_fresh_copy.default
    )
    return {targets[node.args[0].name] for node in fresh if node.args[0].name in targets}


class _Signature:
    """Gives each placeholder its source. Tied weights are one argument."""

    def __init__(
        self,
        program: Any,
        module: Any,
        examples: tuple[Tensor, ...],
        captured: dict[int, Tensor],
        literals: set[str],
    ) -> None:
        self._program, self._module, self._captured = program, module, captured
        self._arguments = [Argument(f"arg{index}", each) for index, each in enumerate(examples)]
        self._weights: dict[str, Callable[[], Tensor]] = {}
        self._numbers: dict[int, int] = {}
        self._sources: dict[str, int | Tensor] = {}
        self._names: dict[str, str] = {}
        users = iter(range(len(examples)))
        for spec in program.graph_signature.input_specs:
            if spec.kind == InputKind.USER_INPUT:
                self._sources[spec.arg.name] = next(users)
                self._names[spec.arg.name] = f"arg{self._sources[spec.arg.name]}"
            elif spec.target in literals:
                self._sources[spec.arg.name] = program.constants[spec.target]
            elif spec.kind in (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR):
                self._sources[spec.arg.name] = self._add_weight(spec.target)
            else:
                raise InputError(f"the module has an input of the kind {spec.kind.name}")

    def _add_weight(self, target: str) -> int:
        name = target.removeprefix(_PREFIX)
        if target.startswith(_PREFIX) and "lifted_tensor_" not in name:
            get = attribute_getter(self._module, name)
        else:
            constant = self._program.constants[target]
            get = functools.partial(self._captured.get, constant.data_ptr(), constant)
        tensor = get()
        if id(tensor) not in self._numbers:
            self._numbers[id(tensor)], self._weights[name] = len(self._arguments), get
            is_buffer = not isinstance(tensor, torch.nn.Parameter)
            self._arguments.append(Argument(name, tensor, is_weight=True, is_buffer=is_buffer))
        self._names[target] = self._arguments[self._numbers[id(tensor)]].name
        return self._numbers[id(tensor)]

    def translate(self) -> Traced:
        graph, specs = self._program.graph, self._program.graph_signature.output_specs
        mutated = [self._names[x.target] for x in specs if x.kind != OutputKind.USER_OUTPUT]
        # The graph gives the new values first, and a loss must come before them.
        results = tuple(graph.output_node().args[0])
        graph.output_node().args = (results[len(mutated) :] + results[: len(mutated)],)
        examples = [node.meta["val"] for node in graph.output_node().args[0]]
        outputs = [None if x.numel() else torch.empty(x.shape, dtype=x.dtype) for x in examples]
        translation = Translation(graph, self._arguments, self._sources)
        return Traced(translation, self._weights, outputs, mutated, self._follow_gradients())

    def _follow_gradients(self) -> list[set[str]]:
        """Autograd leaves the others without a gradient, and so optimizers leave them alone."""
        graph, reached = self._program.graph, dict[Any, set[str]]()
        for node in graph.nodes:
            source, example = self._sources.get(node.name), node.meta.get("val")
            is_integer = isinstance(example, Tensor) and not example.is_floating_point()
            if is_integer or node.target is torch.ops.meshwright.stop_gradient.default:
                reached[node] = set()
            elif isinstance(source, int):
                reached[node] = {self._arguments[source].name}
            else:
                reached[node] = set().union(*(reached[each] for each in node.all_input_nodes))
        return [reached[node] for node in graph.output_node().args[0]]
