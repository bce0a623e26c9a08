"""Traces a JAX function to StableHLO, or a PyTorch module to ONNX."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from meshwright._arrays import Array

Flat = Callable[..., list[Array]]


@dataclass(frozen=True)
class Framework:
    flatten: Callable[[Any], tuple[list[Any], Hashable]]
    unflatten: Callable[[Any, list[Any]], Any]
    export: Callable[[Flat, list[Array], Path], Path]
    """Writes a function of arrays into a folder, with inputs called arg0, arg1 and so on."""


def jax_framework() -> Framework:
    import jax

    def export(function: Flat, arrays: list[Array], folder: Path) -> Path:
        path = folder / "function.mlir"
        path.write_text(jax.jit(function, keep_unused=True).lower(*arrays).as_text(debug_info=True))
        return path

    return Framework(jax.tree.flatten, jax.tree.unflatten, export)


def torch_framework(module: Any) -> Framework:
    import torch
    from torch.utils import _pytree as pytree

    def export(function: Flat, arrays: list[Array], folder: Path) -> Path:
        class Wrapper(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                # So that its parameters are exported as weights, and its mode stays as it is.
                self.module, self.training = module, False

            def forward(self, *flat: Array) -> list[Array]:
                return function(*flat)

        # The exporter takes one tensor in two places for one input.
        examples = tuple(torch.as_tensor(array).detach().clone() for array in arrays)
        names = [f"arg{index}" for index in range(len(arrays))]
        program = torch.onnx.export(Wrapper(), examples, input_names=names, verbose=False)
        for index, output in enumerate(program.model.graph.outputs):
            if not output.is_graph_input():
                output.name = f"result{index}"
        program.save(folder / "module.onnx", external_data=True)
        return folder / "module.onnx"

    def flatten(tree: Any) -> tuple[list[Any], Hashable]:
        leaves, structure = pytree.tree_flatten(tree)
        return leaves, structure

    return Framework(
        flatten, lambda structure, leaves: pytree.tree_unflatten(leaves, structure), export
    )
