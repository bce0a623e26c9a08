"""Notes where a traced op was written, and which parameters it read from outside the module."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.fx import Node, traceback
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

_LIBRARIES = (
    os.path.dirname(torch.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep + "_",
)


class Origins(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.captured: dict[int, torch.Tensor] = {}
        """Those parameters by their addresses. The export has only detached aliases of them."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        for each in pytree.tree_leaves((arguments, keywords)):
            if isinstance(each, torch.nn.Parameter) and not isinstance(each, FakeTensor):
                self.captured[each.data_ptr()] = each
        frame = inspect.currentframe()
        while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
            frame = frame.f_back
        place = (frame.f_code.co_filename, frame.f_lineno) if frame else None
        with traceback.annotate({"place": place}):
            return function(*arguments, **(keywords or {}))


def place_of(node: Node) -> tuple[str, int]:
    """The file and the line of the innermost frame outside PyTorch and this package."""
    return node.meta.get("custom", {}).get("place") or ("the module", 0)
