"""The cases, with the project's targets for them. A case's docstring is its heading."""

from collections.abc import Callable, Iterator

from bench.cases import (
    compiler,
    experts,
    frameworks,
    kernels,
    models,
    overlap,
    sequences,
    tuning,
    xla,
)
from bench.figures import Figure
from bench.session import Session

Case = Callable[[Session], Iterator[Figure]]
CASES: dict[str, Case] = {
    case.__name__.replace("_", "-"): case
    for part in (kernels, sequences, overlap, models, tuning, experts, frameworks, xla, compiler)
    for case in part.CASES
}
# These run only when they are named.
SLOW = ["million-tokens", "experts-gradient"]
