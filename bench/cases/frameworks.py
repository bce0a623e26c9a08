"""Meshwright inside the user's own loop."""

import sys
import timeit
from collections.abc import Iterator

from bench.figures import Figure
from bench.session import Session
from bench.workloads import LanguageModel

LOOPS = {
    "JAX": ("bench.peers.loops:through_jax", "bench.peers.loops:jax_alone"),
    "PyTorch": ("bench.peers.loops:through_pytorch", "bench.peers.pytorch:eager"),
}


def own_loop(session: Session) -> Iterator[Figure]:
    """an Adam step on 1,024 tokens, f32, through jit, against `train` and the framework alone"""
    workload = LanguageModel(session.model_folder(), session.tokens(1024), "train")
    seconds = session.time(workload)
    yield Figure("time of `train`", seconds, "seconds")
    for framework, functions in LOOPS.items():
        through, alone = (session.time_agreeing(each, workload) for each in functions)
        yield Figure(f"through {framework}, over that", through / seconds, "ratio", at_most=1.1)
        yield Figure(f"  speed over {framework} alone", alone / through, "ratio", at_least=1)


def call_overhead(session: Session) -> Iterator[Figure]:
    """a call of a function that does next to nothing, on sp=2"""
    sys.path.insert(0, str(session.package))
    import jax.numpy as jnp
    import torch

    import meshwright

    for framework, x in ("JAX", jnp.ones(8)), ("PyTorch", torch.ones(8)):
        double = meshwright.jit(lambda x: 2 * x, mesh="sp=2", axes="arg0=length")
        timer = timeit.Timer("double(x)", globals={"double": double, "x": x})
        yield Figure(f"from {framework}", min(timer.repeat(5, 200)) / 200, "moment", at_most=1e-3)


CASES = [own_loop, call_overhead]
