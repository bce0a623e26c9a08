"""Adds to a check the comparison with the framework, which does not share the importers."""

import math
from typing import Any

import numpy as np

from meshwright._arrays import Array, from_native, to_native
from meshwright._call import Pairs
from meshwright._report import Report


def _wide(array: Array) -> Any:
    return from_native(to_native("a result", array), []).astype(np.float64)


def _error(got: Any, wanted: Any, least_scale: float) -> float:
    """The largest difference over the largest magnitude, as `check` measures it."""
    differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    difference = np.abs(got[differs] - wanted[differs]).max(initial=0)
    scale = max(_largest(wanted), least_scale) or 1
    return math.inf if np.isnan(difference) else float(difference / scale)


def _largest(array: Any) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def add_comparison(report: Report, framework: str, pairs: Pairs) -> None:
    """Each side may be as far from the exact result as the check allows, so twice that passes."""
    tolerance = 2 * max(result["tolerance"] for result in report["results"])
    wide = {name: (_wide(got), _wide(wanted)) for name, (got, wanted) in pairs.items()}
    # A gradient that is exactly 0, as that of the keys' bias, is all rounding in the framework.
    gradients = [_largest(wanted) for name, (_, wanted) in wide.items() if name.startswith("grad.")]
    least_gradient = 1e-2 * max(gradients, default=0)

    results, lines = [], [f"Errors against {framework} itself", f"{'error':>18}{'allowed':>12}"]
    for name, (got, wanted) in wide.items():
        error = _error(got, wanted, least_gradient if name.startswith("grad.") else 0)
        allowed = tolerance if "float" in str(pairs[name][1].dtype) else 0
        passed = error <= allowed
        results.append({"name": name, "passed": passed, "error": error, "tolerance": allowed})
        lines.append(f"  {'ok' if passed else 'WRONG':6}{error:10.1e}{allowed:12.1e}  {name}")
    agrees = all(result["passed"] for result in results)
    report.extend_check(
        "framework", {"name": framework, "passed": agrees, "results": results}, "\n".join(lines)
    )
