"""Finds the result that takes the memory of each donated array."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax

from meshwright._core import InputError
from meshwright._trees import Template, is_array


def _paths(tree: Any) -> list[tuple[tuple[Any, ...], Any]]:
    return [(path, leaf) for path, leaf in jax.tree.leaves_with_path(tree) if is_array(leaf)]


def match(
    arguments: tuple[Any, ...], donated: Sequence[int], results: Template, types: Sequence[Any]
) -> dict[str, str]:
    """From `argN` to `resultM`: the first of its shape and type, by choice at the same path."""
    for number in donated:
        if not 0 <= number < len(arguments):
            raise InputError(f"donate_argnums has {number}, but the call has no such argument")
    free = dict(enumerate(_paths(results.fill(types)))) if donated else {}
    state, unmatched = {}, []
    for index, (path, array) in enumerate(_paths(arguments)):
        if path[0].idx not in donated:
            continue
        kind, within = (array.shape, array.dtype), path[1:]
        alike = [x for x, (_, result) in free.items() if (result.shape, result.dtype) == kind]
        at_path = [x for x in alike if free[x][0][len(free[x][0]) - len(within) :] == within]
        if alike:
            state[f"arg{index}"] = f"result{(at_path or alike)[0]}"
            del free[(at_path or alike)[0]]
        elif not jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key):
            unmatched.append(jax.tree_util.keystr(path))
    if unmatched:
        message = f"no result is like these donated arrays, so they are copied: {unmatched}"
        warnings.warn(message, stacklevel=2)
    return state
