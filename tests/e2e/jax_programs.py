"""JAX on four devices, and the comparison of a compiled function with what JAX makes of it."""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

MESH = Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def jit(function, specs=None):
    shardings = specs and [NamedSharding(MESH, spec) for spec in specs]
    return jax.jit(function, keep_unused=True, **{"in_shardings": shardings} if specs else {})


def lower(function, *arguments, specs=None):
    return jit(function, specs).lower(*arguments)


def named(arguments):
    return {f"arg{index}": x for index, x in enumerate(arguments)}


def expect_close(got, wanted, tolerance, name):
    """Relative to the largest finite element. The others must be the same."""
    wanted = np.asarray(wanted, np.float64)
    limit = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(got[name], wanted, 0, limit, err_msg=name)


class AgainstJax:
    """Runs a function here and in JAX, and gives what `--stats` records."""

    def __init__(self, meshwright):
        self.meshwright = meshwright

    def __call__(self, function, *arguments, specs=None, text=None, tolerance=2e-5, **options):
        text = text or lower(function, *arguments, specs=specs).as_text()
        got = self.meshwright.run(text, inputs=named(arguments), **options)
        for index, wanted in enumerate(jax.tree.leaves(jax.jit(function)(*arguments))):
            expect_close(got, wanted, tolerance, f"result{index}")
        return got.stats

    def gradient(self, function, *arguments, specs=None, text=None, tolerance=2e-5):
        """Compares the gradient by the first argument, which must be finite in JAX."""
        text = text or lower(function, *arguments, specs=specs).as_text()
        got = self.meshwright.run(text, inputs=named(arguments), grad=True)
        wanted = jax.jit(jax.grad(function))(*arguments)
        assert np.isfinite(wanted).all()
        expect_close(got, wanted, tolerance, "grad.arg0")
        return got.stats


def draw(*shape, seed=0):
    return jax.random.normal(jax.random.key(seed), shape)


def assert_close(got, wanted, tolerance=1e-4):
    assert jax.tree.structure(got) == jax.tree.structure(wanted)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, atol=tolerance * (1e-2 + np.abs(theirs).max()))
