"""An exported graph as a function of text IR."""

import json
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

import meshwright._torch.lower  # noqa: F401
from meshwright._core import InputError
from meshwright._torch.builder import Value, operand_list
from meshwright._torch.lower.site import DTYPES, LOWERINGS, Site, UnsupportedError
from meshwright._torch.origins import place_of

SEED = "seed"
"""The input that dropout draws from."""


class UnsupportedOpsError(InputError):
    """Lists every op of a graph that has no lowering."""


@dataclass
class Argument:
    name: str
    example: torch.Tensor
    is_weight: bool = False
    is_buffer: bool = False


def _name_of(node: Node) -> str:
    schema = getattr(node.target, "_schema", None)
    return str(schema.name if schema else getattr(node.target, "__name__", node.target))


def _runs_along_scalar(node: Node, arguments: Any) -> bool:
    """An op that takes a dimension treats a scalar as a vector of one element."""
    takes_dim = any(each.name in ("dim", "dims") for each in node.target._schema.arguments)
    return takes_dim and isinstance(arguments[0], Value) and not arguments[0].rank


class Translation:
    """Raises an UnsupportedOpsError."""

    def __init__(
        self, graph: Graph, arguments: list[Argument], sources: dict[str, int | torch.Tensor]
    ) -> None:
        """`sources` has, for each placeholder, the number of an argument or else a constant."""
        self._arguments, self._b = arguments, Site()
        self._values: dict[Node, Any] = {}
        self._unsupported: dict[str, list[str]] = {}
        self._parameters = [self._parameter(each) for each in arguments]
        self._in_backward_pass: set[Node] = set()
        for node in graph.nodes:
            if node.op == "placeholder":
                self._values[node] = self._source(sources[node.name])
            elif node.op == "output":
                self.results: list[Value] = list(map_arg(node.args[0], self._values.__getitem__))
            elif _name_of(node) == "meshwright::custom_gradient":
                self._custom_gradient(node)
            elif _name_of(node) == "meshwright::cotangent" or self._in_backward_pass.intersection(
                node.all_input_nodes
            ):
                self._in_backward_pass.add(node)
            else:
                self._lower(node)
        if self._unsupported:
            lines = [
                f"\n  {op}: {'once,' if len(at) == 1 else f'{len(at)} times, first'} at {at[0]}"
                for op, at in self._unsupported.items()
            ]
            raise UnsupportedOpsError("these ops are not supported:" + "".join(lines))

    @property
    def draws(self) -> bool:
        return self._b.draws > 0

    def _parameter(self, argument: Argument) -> Value:
        if argument.example.dtype not in DTYPES:
            self._unsupported.setdefault(str(argument.example.dtype), []).append(argument.name)
        parameter: Value = self._stand_in(argument.example)
        return parameter

    def _stand_in(self, example: Any) -> Any:
        if isinstance(example, tuple | list):
            return [self._stand_in(each) for each in example]
        if not isinstance(example, torch.Tensor):
            return None
        shape = [size if isinstance(size, int) else 1 for size in example.shape]
        return self._b.fresh(shape, DTYPES.get(example.dtype, "f32"))

    def _source(self, source: int | torch.Tensor) -> Value:
        if isinstance(source, int):
            return self._parameters[source]
        if not source.numel():
            return Value("", tuple(source.shape), DTYPES[source.dtype])
        return self._b.table(source.flatten().tolist(), source.shape, DTYPES[source.dtype])

    def _lower(self, node: Node) -> None:
        example = node.meta.get("val")
        if node.op != "call_function" or (example is None and not node.users):
            return  # A subgraph, which its user reports, or an assertion.
        arguments, keywords = map_arg((node.args, node.kwargs), self._values.get)
        if node.target is operator.getitem:
            self._values[node] = self._finish(arguments[0] and arguments[0][arguments[1]], example)
            return
        file, line = place_of(node)
        self._b.location = f"{json.dumps(file, ensure_ascii=False)}:{line}:0"
        try:
            self._values[node] = self._finish(self._apply(node, arguments, keywords), example)
        except UnsupportedError as error:
            op = f"{_name_of(node)} {error}".strip()
            self._unsupported.setdefault(op, []).append(f"{file}:{line}")
            self._values[node] = self._stand_in(example)

    def _apply(self, node: Node, arguments: Any, keywords: Any) -> Any:
        example, b = node.meta.get("val"), self._b
        first = example[0] if isinstance(example, tuple | list) else example
        if _name_of(node) not in LOWERINGS or not isinstance(first, torch.Tensor):
            raise UnsupportedError
        if first.dtype not in DTYPES:
            raise UnsupportedError(f"for {first.dtype}")
        if not all(isinstance(size, int) for size in first.shape):
            raise UnsupportedError("for a shape that depends on data")
        if first is example and not first.numel():
            return None
        b.shape, b.dtype = tuple(first.shape), DTYPES[first.dtype]
        b.overload = node.target._overloadname
        if _runs_along_scalar(node, arguments):
            arguments = [
                b.reshape(x, [1]) if isinstance(x, Value) and not x.rank else x for x in arguments
            ]
        return LOWERINGS[_name_of(node)](b, *arguments, **keywords)

    def _finish(self, result: Any, example: Any) -> Any:
        if not isinstance(example, torch.Tensor):
            return result
        if not isinstance(result, Value):
            return self._stand_in(example)
        if not example.dim():
            result = self._b.reshape(result, ())
        return self._b.convert(result, DTYPES.get(example.dtype, result.dtype))

    def _custom_gradient(self, node: Node) -> None:
        """The ops that depend on its cotangent have been held back, and become its region."""
        value, inputs, cotangent, gradients = node.args
        b, x, by = self._b, self._values[value], [self._values[each] for each in inputs]
        result = self._values[node] = b.fresh(x.shape, x.dtype)
        self._values[cotangent] = b.fresh(x.shape, x.dtype)
        names, types = operand_list(by).split(" : ")
        text = f"mw.custom_gradient {x.name} by {names} : {x.type} by {types}"
        with b.region([result], text, self._values[cotangent]) as yielded:
            within = {cotangent}
            for each in node.graph.nodes:
                if each in self._in_backward_pass and within.intersection(each.all_input_nodes):
                    within.add(each)
                    self._lower(each)
            yielded += [self._values[each] for each in gradients]

    def forward(self) -> str:
        """The function, with results called `result0` and so on."""
        return self._function(self._b.lines, [], [each for each in self.results if each.size])

    def backward(self, seeded: Sequence[int]) -> str:
        """The sum of those results times `cotangent0` and so on, which `--grad` differentiates."""
        b, forward = self._b, self._b.lines
        b.lines, cotangents, total = list(forward), [], None
        for index in seeded:
            result = self.results[index]
            cotangent = b.fresh(result.shape, result.dtype)
            cotangents.append(
                f'{cotangent.name}: {cotangent.type} {{mw.name = "cotangent{index}"}}'
            )
            dtype = "f64" if any(self.results[x].dtype == "f64" for x in seeded) else "f32"
            product = b.mul(b.convert(result, dtype), b.convert(cotangent, dtype))
            term = b.reduce("sum", product, range(result.rank))
            total = b.add(total, term) if total else term
        assert total
        lines, b.lines = b.lines, forward
        data = [each.replace("}", ', mw.role = "data"}') for each in cotangents]
        return self._function(lines, data, [total])

    def _function(self, lines: list[str], further: list[str], results: list[Value]) -> str:
        declared = [
            f"{value.name}: {value.type} {{{self._attributes(argument, value)}}}"
            for argument, value in zip(self._arguments, self._parameters, strict=True)
            if value.size
        ]
        if self.draws:
            declared.append(f'{self._b.seed.name}: tensor<i64> {{mw.name = "{SEED}"}}')
        types = ", ".join(each.type for each in results)
        header = f"func.func @main({', '.join(declared + further)}) -> ({types}) {{"
        return "\n".join([header, *lines, f"  return {operand_list(results)}", "}\n"])

    def _attributes(self, argument: Argument, value: Value) -> str:
        attributes = [f"mw.name = {json.dumps(argument.name, ensure_ascii=False)}"]
        if argument.is_weight:
            sizes = ", ".join(map(str, value.shape))
            attributes.append(f"mw.weight = array<i64{': ' if sizes else ''}{sizes}>")
        if argument.is_buffer:
            attributes.append("mw.buffer")
        if not argument.example.requires_grad:
            attributes.append(f'mw.role = "{"frozen" if argument.is_weight else "data"}"')
        if rows := self._b.ranges.get(value.name):
            attributes.append(f"mw.range = array<i64: 0, {rows}>")
        return ", ".join(attributes)
