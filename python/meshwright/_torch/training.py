"""`train` on a module: its weights and the optimizer's state stay on the devices throughout."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from meshwright import _core
from meshwright._arrays import from_native
from meshwright._exported import Exported
from meshwright._native import Inputs, Options
from meshwright._torch.export import trace
from meshwright._torch.objects import tensors_in


def train_module(
    train: Callable[..., list[dict[str, Any]]], module: Any, rows: Inputs, options: Options
) -> list[dict[str, Any]]:
    if not rows:
        raise _core.InputError("a module trains on inputs: a dict of rows, by its keywords")
    micro_batch = int(str(options.get("batch", 1))) // int(str(options.get("accumulate", 1)))
    examples = [torch.as_tensor(each)[: max(micro_batch, 1)] for each in rows.values()]

    def loss(*inputs: torch.Tensor) -> list[torch.Tensor]:
        returned = module(**dict(zip(rows, inputs, strict=True)))
        return tensors_in(torch.utils._pytree.tree_leaves(returned)[0])

    traced = trace(module, loss, examples, with_gradients=True)
    if traced.mutated or traced.translation.draws:
        raise _core.InputError("train takes no module that draws or changes buffers; use jit")
    files = Exported("module.mlir")
    files.path.write_text(traced.translation.forward(), encoding="utf-8")
    weights = {name: get().detach() for name, get in traced.weights.items()}
    stored = {name: x.float() if x.dtype == torch.bfloat16 else x for name, x in weights.items()}
    np.savez(
        files.path.with_suffix(".npz"), **{name: x.cpu().numpy() for name, x in stored.items()}
    )

    names = {f"arg{index}": name for index, name in enumerate(rows)}
    steps = train(files.path, rows, weights=files.path.with_suffix(".npz"), name=names, **options)
    for name, tensor in _core.read_checkpoint(os.fspath(str(options["output"]))).items():
        weights[name].copy_(from_native(tensor, weights.values()))
    return steps
