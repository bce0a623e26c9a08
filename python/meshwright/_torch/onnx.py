"""The way through PyTorch's ONNX exporter, for a forward pass with ops that have no lowering."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from meshwright._torch.export import Flat, Wrapper, attribute_getter


def export_onnx(
    module: Any, function: Flat, inputs: list[Tensor], path: Path
) -> dict[str, Callable[[], Tensor]]:
    """Gives the weights, which are inputs of the file."""
    weights = dict(module.named_parameters()) | dict(module.named_buffers()) if module else {}
    holder = Wrapper(module, function)

    def with_weights(*tensors: Tensor) -> list[Tensor]:
        given = dict(zip(weights, tensors[len(inputs) :], strict=True))
        state = {f"module.{name}": tensor for name, tensor in given.items()}
        return list(torch.func.functional_call(holder, state, tensors[: len(inputs)]))

    # The exporter takes one tensor in two places for one input.
    examples = tuple(each.detach().clone() for each in [*inputs, *weights.values()])
    names = [f"arg{index}" for index in range(len(inputs))] + list(weights)
    program = torch.onnx.export(
        Wrapper(None, with_weights), examples, input_names=names, verbose=False
    )
    outputs = program.model.graph.outputs
    for index, output in enumerate(outputs):
        if not output.is_graph_input():
            output.name = f"result{index}"
    program.save(path, external_data=True)
    return {name: attribute_getter(module, name) for name in weights}
