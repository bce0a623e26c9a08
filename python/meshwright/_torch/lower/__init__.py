"""ATen's ops as text IR. Importing a module fills the table."""

from meshwright._torch.lower import (
    attention,
    contractions,
    elementwise,
    indexing,
    movement,
    reductions,
    sources,
)

__all__ = [
    "attention",
    "contractions",
    "elementwise",
    "indexing",
    "movement",
    "reductions",
    "sources",
]
