"""Matmul and attention by themselves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from safetensors.numpy import load_file

from bench.figures import Figure
from bench.session import Session, Targets
from bench.workloads import Attention, ExportedAttention, Matmul

MIB = 2**20
SP2 = ("--mesh", "sp=2")
RING = (*SP2, "--attention", "ring")
LARGE = [Matmul(2048, 2048, 2048), Matmul(2048, 1536, 576), Matmul(2047, 1531, 571)]
TRANSPOSED = [Matmul(2048, 576, 1536, right="kn"), Matmul(1536, 576, 2048, "km", "kn")]
SKINNY = [Matmul(1, 8192, 4096), Matmul(8, 4096, 4096), Matmul(64, 4096, 4096)]


def _race_matmuls(session: Session, dtype: str) -> Iterator[Figure]:
    for shape in LARGE + TRANSPOSED + SKINNY:
        workload = replace(shape, m=max(session.tokens(shape.m), 1), dtype=dtype)
        targets = Targets(speedup=1, share_of_peak=0.85 if shape in LARGE else None)
        for figure in session.race(workload, targets=targets):
            yield replace(figure, label=f"{workload}: {figure.label}")


def matmul(session: Session) -> Iterator[Figure]:
    """m x n x k in f32: large, odd, transposed and skinny"""
    yield from _race_matmuls(session, "f32")


def matmul_bf16(session: Session) -> Iterator[Figure]:
    """the same in bf16"""
    yield from _race_matmuls(session, "bf16")


def _race_attention(
    session: Session, targets: Targets, grad: bool = False, dtype: str = "f32"
) -> Iterator[Figure]:
    for size in 64, 128:
        workload = Attention(session.tokens(8192), 8, size, grad, dtype)
        for figure in session.race(workload, *SP2, targets=targets):
            yield replace(figure, label=f"size {size}: {figure.label}")


def attention(session: Session) -> Iterator[Figure]:
    """causal attention, 8,192 tokens, 8 heads of 64 and of 128, f32, sp=2"""
    yield from _race_attention(session, Targets(1.5, 0.75, over_ringattention=5))


def attention_grad(session: Session) -> Iterator[Figure]:
    """the same with its backward pass"""
    yield from _race_attention(session, Targets(1.5, 0.7, 1.5), grad=True)


def _bf16_targets(session: Session) -> Targets:
    return Targets(2, 0.6, 2) if session.machine.bf16_flops else Targets()


def attention_bf16(session: Session) -> Iterator[Figure]:
    """the forward pass in bf16; it has targets only where the CPU has bf16 dot products"""
    yield from _race_attention(session, _bf16_targets(session), dtype="bf16")


def attention_grad_bf16(session: Session) -> Iterator[Figure]:
    """the same with its backward pass"""
    yield from _race_attention(session, _bf16_targets(session), grad=True, dtype="bf16")


def attention_variants(session: Session) -> Iterator[Figure]:
    """masks, odd sizes, a ring and JAX's export, against that attention with heads of 64"""
    plain = Attention(session.tokens(8192), 8, 64)

    def rate(workload: Attention, *flags: str) -> float:
        """Of the tiles that the mask leaves."""
        stats, _ = session.run(workload, *flags, times=session.executions(workload))
        return float(stats["devices"] * stats["flops_per_device"] / min(stats["seconds"][1:]))

    whole = rate(plain)
    for label, workload, least in [
        ("a window of 1,024", replace(plain, window=session.tokens(1024)), 1 / 1.2),
        ("documents of 1,000", replace(plain, document=session.tokens(1000)), 1 / 1.2),
        ("8,101 tokens, 7 heads of 72", Attention(session.tokens(8101), 7, 72), 0.85),
    ]:
        yield Figure(f"rate with {label}", rate(workload) / whole, "share", at_least=least)
    one, ring = session.time(plain), session.time(plain, *RING)
    yield Figure("speed of a ring on sp=2 over one device's", one / ring, "share", at_least=0.95)
    exported = session.time(ExportedAttention(plain.length, 8, 64), *RING)
    yield Figure("speed of JAX's export over text IR's", ring / exported, "share", at_least=0.95)


def long_attention(session: Session) -> Iterator[Figure]:
    """causal attention, 131,072 tokens, 1 head of 64, f32, sp=2"""
    stats, usage = session.run(Attention(session.tokens(131072), 1, 64), *SP2)
    yield Figure("time of the first execution", stats["seconds"][0], "seconds")
    yield Figure("resident memory", usage.resident_bytes, "bytes", at_most=512 * MIB)


def million_tokens(session: Session) -> Iterator[Figure]:
    """a causal ring, 1,048,576 tokens, 1 head of 64, f32, sp=2, with sampled rows checked in f64"""
    short, long = (Attention(session.tokens(length), 1, 64) for length in (8192, 2**20))
    rate = short.flops() / session.time(short, *RING)
    stats, usage = session.run(long, *RING)
    yield Figure("time", stats["seconds"][0], "seconds")
    ratio = long.flops() / stats["seconds"][0] / rate
    yield Figure("rate over that of 8,192 tokens", ratio, "share", at_least=0.95)
    yield Figure("resident memory", usage.resident_bytes, "bytes", at_most=2560 * MIB)

    q, k, v = (x[0, :, 0].astype(np.float64) for x in long.inputs().values())
    got, errors = load_file(session.ours)["o"][0, :, 0], []
    for row in np.linspace(0, long.length - 1, 33, dtype=int):
        weights = np.exp(k[: row + 1] @ q[row] / 8)
        wanted = weights @ v[: row + 1] / weights.sum()
        errors.append(np.abs(got[row] - wanted).max() / np.abs(wanted).max())
    yield Figure("largest error of 33 rows", float(np.max(errors)), "error", at_most=1e-4)


CASES = [
    matmul,
    matmul_bf16,
    attention,
    attention_grad,
    attention_bf16,
    attention_grad_bf16,
    attention_variants,
    long_attention,
    million_tokens,
]
