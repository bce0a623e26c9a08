"""Tensors within objects that are no pytrees, such as transformers' caches."""

import copy
import gc
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor


def tensors_in(value: Any) -> list[Tensor]:
    """All that its attributes and containers lead to."""
    found, seen, pending = [], set(), [value]
    while pending:
        each = pending.pop()
        if id(each) in seen or isinstance(each, type | ModuleType | FunctionType | torch.nn.Module):
            continue
        seen.add(id(each))
        if isinstance(each, Tensor):
            found.append(each)
        else:
            pending += gc.get_referents(each)
    return found


@dataclass
class Hollow:
    """An object that a traced function returned, with stand-ins for its tensors."""

    value: Any
    holes: list[object]

    @classmethod
    def of(cls, value: Any, tensors: list[Tensor]) -> "Hollow":
        holes = [object() for _ in tensors]
        return cls(_replaced(value, tensors, holes), holes)

    def fill(self, tensors: list[Tensor]) -> Any:
        return _replaced(self.value, self.holes, tensors)


def _replaced(value: Any, old: list[Any], new: list[Any]) -> Any:
    return copy.deepcopy(value, dict(zip(map(id, old), new, strict=True)))
