"""Recurrences and packed documents, along a sharded length."""

import json
from collections.abc import Iterator

import numpy as np
from safetensors.numpy import save_file

from bench.figures import Figure
from bench.session import Session, Targets
from bench.workloads import Attention, DeltaRule

PACKING = [19000, 300, 5200, 41, 900, 7327]


def delta_rule(session: Session) -> Iterator[Figure]:
    """the gated delta rule, forward and backward: 8,192 tokens, 16 heads of 128, f32"""
    workload = DeltaRule(session.tokens(8192), 16, 128)
    yield from session.race(workload, targets=Targets(3, 0.5))
    alone, shared = (session.time(workload, "--mesh", mesh) for mesh in ("sp=1", "sp=2"))
    yield Figure("time on sp=2 over one device's", shared / alone, "ratio", at_most=1.25)


def packing(session: Session) -> Iterator[Figure]:
    """causal attention on sp=2, over 32,768 tokens of six uneven documents"""
    workload = Attention(session.tokens(32768), 2, 64, document=1)
    documents = np.searchsorted(
        [session.tokens(end) for end in np.cumsum(PACKING)], np.arange(workload.length), "right"
    )
    inputs, trace = session.scratch / "inputs.safetensors", session.scratch / "trace.json"
    save_file(workload.inputs() | {"documents": documents[None]}, inputs)
    session.command(
        "run",
        workload.model(session.scratch),
        "--inputs",
        inputs,
        "--mesh",
        "sp=2",
        "--repeat",
        session.repeat + 1,
        "--trace",
        trace,
    )
    busy = np.zeros(2)
    for event in json.loads(trace.read_text())["traceEvents"]:
        if event.get("args", {}).get("kernel", "").startswith("attention_kernel"):
            busy[event["pid"] - 1] += event["dur"]
    yield Figure(
        "the busier device's time over the mean", busy.max() / busy.mean(), "ratio", at_most=1.15
    )


CASES = [delta_rule, packing]
