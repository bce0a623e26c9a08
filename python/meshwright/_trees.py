"""Takes the arrays out of nested arguments and results, and puts others back in."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from meshwright._arrays import Array


class _Hole:
    """Stands in the place of an array, so that none is kept alive."""


def is_array(leaf: object) -> bool:
    return hasattr(leaf, "shape") and hasattr(leaf, "dtype")


@dataclass(frozen=True)
class Template:
    """A pytree without its arrays. Equal templates have equal other leaves, of the same types."""

    structure: Hashable
    leaves: tuple[tuple[type, Any], ...]
    unflatten: Callable[[Any, list[Any]], Any]

    def fill(self, arrays: Iterable[Array]) -> Any:
        remaining = iter(arrays)
        leaves = [next(remaining) if kind is _Hole else leaf for kind, leaf in self.leaves]
        return self.unflatten(self.structure, leaves)


def split(
    leaves: list[Any], structure: Hashable, unflatten: Callable[[Any, list[Any]], Any]
) -> tuple[list[Array], Template]:
    others = tuple((_Hole, None) if is_array(leaf) else (type(leaf), leaf) for leaf in leaves)
    return [leaf for leaf in leaves if is_array(leaf)], Template(structure, others, unflatten)
