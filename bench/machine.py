"""Measures what this machine's cores and memory can do at best."""

import ctypes
import platform
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TRIES = 25
MULTIPLY_ADD_ITERATIONS = 20_000_000
# Beyond any cache.
BYTES_READ = 10**9


@dataclass(frozen=True)
class Machine:
    processor: str
    threads: int
    flops: float
    """In f32, for all the threads together, a second."""
    bf16_flops: float
    """0 without dot products of bf16."""
    bandwidth: float
    """Bytes read from memory a second."""

    def peak(self, dtype: str) -> float:
        return max(self.flops, self.bf16_flops) if dtype == "bf16" else self.flops

    def __str__(self) -> str:
        return (
            f"{self.processor}, {self.threads} threads: {self.flops / 1e9:.0f} GFLOP/s of f32 "
            f"multiply-adds, {self.peak('bf16') / 1e9:.0f} of bf16, "
            f"{self.bandwidth / 1e9:.1f} GB/s read from memory"
        )


def measure_machine(scratch: Path, threads: int) -> Machine:
    loops = _compile_loops(scratch)
    parts = np.array_split(np.ones(BYTES_READ // 4, np.float32), threads)
    return Machine(
        _processor(),
        threads,
        flops=_best_rate(threads, lambda _: loops.multiply_add(MULTIPLY_ADD_ITERATIONS)),
        bf16_flops=_best_rate(threads, lambda _: loops.dot_bf16(MULTIPLY_ADD_ITERATIONS)),
        bandwidth=_best_rate(
            threads, lambda at: loops.read_memory(parts[at].ctypes.data, parts[at].nbytes)
        ),
    )


def _compile_loops(scratch: Path) -> ctypes.CDLL:
    source, library = Path(__file__).with_suffix(".c"), scratch / "machine.so"
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    if not library.exists():
        compiler = shutil.which("clang-22") or "cc"
        subprocess.run([compiler, *flags, source, "-o", library], check=True)
    loops = ctypes.CDLL(str(library))
    loops.multiply_add.argtypes = loops.dot_bf16.argtypes = [ctypes.c_int64]
    loops.read_memory.argtypes = [ctypes.c_void_p, ctypes.c_int64]
    loops.multiply_add.restype = loops.dot_bf16.restype = loops.read_memory.restype = ctypes.c_int64
    return loops


def _best_rate(threads: int, work: Callable[[int], int]) -> float:
    """Each thread calls `work` with its number, and is told how much was done."""
    best = 0.0
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(TRIES):
            start = time.perf_counter()
            done = sum(pool.map(work, range(threads)))
            best = max(best, done / (time.perf_counter() - start))
    return best


def _processor() -> str:
    name = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return name[1] if name else platform.machine()
