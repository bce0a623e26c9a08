"""`torch.compile(module, backend="meshwright", options={"mesh": "sp=4"})`."""

from collections.abc import Callable
from typing import Any

from meshwright._core import InputError
from meshwright._jit import Jitted


def compile_graph(
    graph: Callable[..., Any], examples: Any, options: Any = None, mode: str | None = None
) -> Callable[..., Any]:
    """Dynamo passes the weights as arguments, and each size that it left open as an integer."""
    if mode not in (None, "default"):
        raise InputError(f"the mode '{mode}' is Inductor's; give meshwright's own `options`")
    return Jitted(graph, **{"grad": True, **(options or {})})
