"""The tilings that the sweep tries, as entries of a table like those in codegen/cuda/tilings/."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

from bench.gpu.cases import AttentionCase

Entry = dict[str, Any]
#: Of a thread's 255 registers, the most that sums may take without many spills.
MOST_SUMS = 200


@dataclass(frozen=True)
class TilingSweep:
    """The candidates for one entry of the table, and the case that they are timed on. The compiler
    refuses those that need more shared memory than the architecture has, and `pack` drops them."""

    attention_pass: str
    case: AttentionCase
    candidates: list[Entry]

    @property
    def name(self) -> str:
        return f"{self.attention_pass}-{self.case.head_size}" + "-code" * bool(self.case.softcap)

    def entry(self, tiling: Entry) -> Entry:
        code = {"code": True} if self.case.softcap else {}
        return {"head": self.case.head_size, **code, **tiling}


def _tile(rows: int, keys: int, warps: int, stages: int) -> Entry:
    return {"rows": rows, "keys": keys, "warps": warps, "stages": stages}


def _forward(head: int) -> list[Entry]:
    shapes = [(128, 4), (128, 8), (64, 4), (256, 8)]
    return [
        _tile(rows, keys, warps, stages)
        for (rows, warps), keys, stages in itertools.product(shapes, (32, 64, 128), (1, 2))
        if MOST_SUMS * 0.45 < rows * (head + keys) / (32 * warps) <= MOST_SUMS
    ]


def _decode(head: int) -> list[Entry]:
    shapes = [(32, 2, 3), (64, 4, 1), (64, 4, 2), (64, 4, 3), (128, 4, 1), (128, 8, 2)]
    return [
        _tile(32 if head <= 128 else 16, *shape) | {"blocks": blocks}
        for shape, blocks in itertools.product(shapes, (256, 512))
    ]


def _backward(head: int) -> list[Entry]:
    parts = -(-head // 128)
    fused = [
        _tile(rows, keys, warps, 2) | {"parts": parts}
        for (keys, warps), rows in itertools.product([(128, 8), (64, 4), (128, 4)], (32, 64, 128))
        if MOST_SUMS * 0.45 < 2 * keys * (head / parts + rows) / (32 * warps) <= MOST_SUMS
    ]
    queries = [_tile(128, 64, 8, 1), _tile(128, 32, 4, 2) if head <= 128 else _tile(64, 32, 4, 1)]
    return fused + [tiling | {"queries": own} for tiling in fused[:2] for own in queries]


def _hopper_forward(head: int) -> list[Entry]:
    widths = (64, 128) if head <= 128 else (32, 64)
    return [{"keys": keys, "stages": stages} for keys in widths for stages in (2, 3, 4)]


def _hopper_backward(head: int) -> list[Entry]:
    widths = {64: (64, 128), 128: (32, 64)}.get(head, (32,))
    return [
        {"rows": rows, "stages": stages, "queries": {"keys": keys, "stages": stages}}
        for rows, keys, stages in itertools.product(widths, widths, (2, 3, 4))
    ]


def sweeps(arch: str) -> list[TilingSweep]:
    """The most used entries come first, since the stage may run out of time. On sm_90 the kernels
    for sm_90a serve all of these cases but decoding."""
    prefill = AttentionCase(8192, 8192, heads=32, kv_heads=8, head_size=128)
    others = [replace(prefill, head_size=64), replace(prefill, softcap=50.0)]
    widest = replace(prefill, heads=16, head_size=256)
    all_sweeps = []
    for case in [prefill, *others, widest]:
        head, with_grad = case.head_size, replace(case, grad=True)
        if arch == "sm_90":
            all_sweeps.append(TilingSweep("hopper-forward", case, _hopper_forward(head)))
            all_sweeps.append(TilingSweep("hopper-backward", with_grad, _hopper_backward(head)))
        else:
            forward = [tiling | {"blocks": 256} for tiling in _forward(head)]
            all_sweeps.append(TilingSweep("forward", case, forward))
            all_sweeps.append(TilingSweep("backward", with_grad, _backward(head)))
        if case in (prefill, widest):
            decoding = replace(case, queries=1, batch=8)
            all_sweeps.append(TilingSweep("decode", decoding, _decode(case.head_size)))
    return all_sweeps
