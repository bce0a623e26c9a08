"""The target xla against the `ringattention` package, on the same two of XLA's CPU devices."""

from collections.abc import Iterator
from dataclasses import replace

from bench.figures import Figure
from bench.session import Session
from bench.workloads import Attention


def xla(session: Session) -> Iterator[Figure]:
    """a ring with its backward pass on XLA, 8,192 tokens, 8 heads of 64, f32, sp=2"""
    causal = Attention(session.tokens(8192), 8, 64, grad=True)
    windowed = replace(causal, window=causal.length // 8)
    session.run(causal)
    # The package has no window, so it does all of the causal work for both.
    theirs = session.time_agreeing("bench.peers.xla:ring", causal)
    for label, workload, least in ("causal", causal, 1.3), ("a window of an eighth", windowed, 4):
        session.run(workload)
        ours = session.time_agreeing("bench.peers.xla:through_meshwright", workload)
        yield Figure(label, ours, "seconds")
        yield Figure("  speed over ringattention's", theirs / ours, "ratio", at_least=least)


CASES = [xla]
