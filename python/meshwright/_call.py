"""What `jit` needs of a framework."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from meshwright._arrays import Array
from meshwright._exported import Exported
from meshwright._native import Inputs

Pairs = Mapping[str, tuple[Array, Array]]
"""By name: what the compiled program gave, and what the framework did."""


@dataclass
class Call:
    """A function, exported for some arguments."""

    exported: Exported
    arguments: Inputs
    weights: Callable[[], Inputs] = dict
    """The further inputs that the function finds by itself, as they are now."""

    @property
    def inputs(self) -> Inputs:
        return {**self.arguments, **self.weights()}


class Function(Protocol):
    framework: str

    def __call__(self, arguments: Any, keywords: Any) -> Any: ...

    def bind(self, arguments: Any, keywords: Any) -> Call: ...

    def compare(self, arguments: Any, keywords: Any) -> Pairs:
        """Runs both ways, and changes nothing. With the option `grad`, gradients too."""
