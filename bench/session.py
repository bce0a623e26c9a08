"""How a contender is measured.

Each runs twice. The first process executes once, and gives the outputs and the resident memory. The
second warms up and is then timed; there a peer keeps its freed memory, as Meshwright's arena does,
and so does not pay for page faults. The time is the best of the executions.
"""

import json
import pickle
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from bench.figures import Figure
from bench.machine import Machine
from bench.peers.worker import Job
from bench.process import Failure, Usage, watch
from bench.workloads import Workload

KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
# Of an output's largest magnitude. A time counts only if the outputs agree.
MOST_DIFFERENCE = 1e-3


@dataclass(frozen=True)
class Session:
    program: Path
    flags: list[str]
    peers: list[str]
    model: str
    machine: Machine
    scratch: Path
    repeat: int
    quick: bool

    def tokens(self, length: int) -> int:
        return length // 32 if self.quick else length

    def model_folder(self) -> Path:
        from huggingface_hub import snapshot_download

        if Path(self.model).is_dir():
            return Path(self.model)
        try:
            return Path(snapshot_download(self.model, allow_patterns=["*.json", "*.safetensors"]))
        except (OSError, ValueError) as error:
            raise Failure(f"cannot get {self.model}; give --model a folder: {error}") from error

    def command(self, *words: object) -> Usage:
        return watch([self.program, *words, "--threads", self.machine.threads, *self.flags])

    def run(self, workload: Workload, *flags: object) -> tuple[Any, Usage]:
        """Gives what `--stats` records, and what the process took."""
        inputs, stats = self.scratch / "inputs.safetensors", self.scratch / "stats.json"
        save_file(workload.inputs(), inputs)
        files = ["--inputs", inputs, "--stats", stats]
        usage = self.command("run", workload.model(self.scratch), *files, *workload.flags(), *flags)
        return json.loads(stats.read_text()), usage

    def time(self, workload: Workload, *flags: object) -> float:
        stats, _ = self.run(workload, *flags, "--repeat", 1 + self.repeat)
        return float(min(stats["seconds"][1:]))

    def race(
        self,
        workload: Workload,
        *flags: str,
        speedup: float | None = None,
        share_of_peak: float | None = None,
    ) -> Iterator[Figure]:
        """Meshwright, with `flags`, against each peer. The keywords are targets."""
        ours, theirs = self.scratch / "ours.safetensors", self.scratch / "theirs.safetensors"
        _, usage = self.run(workload, *flags, "--outputs", ours)
        seconds = self.time(workload, *flags)
        yield from self._describe("meshwright", workload, seconds, usage, share_of_peak)

        for peer in self.peers:
            times, peer_usage = self._run_peer(peer, workload, outputs=theirs)
            if not times:
                continue
            difference = _largest_difference(ours, theirs)
            if not difference <= MOST_DIFFERENCE:
                raise Failure(f"the outputs differ from those of {peer} by {difference:.1e}")
            peer_seconds = min(self._run_peer(peer, workload)[0][1:])
            yield from self._describe(peer, workload, peer_seconds, peer_usage)
            yield Figure(f"difference from {peer}", difference, "error")
            memory = usage.resident_bytes / peer_usage.resident_bytes
            yield Figure(f"memory over {peer}'s", memory, "ratio")
            yield Figure(f"speed over {peer}'s", peer_seconds / seconds, "ratio", at_least=speedup)

    def _describe(
        self, who: str, workload: Workload, seconds: float, usage: Usage, share: float | None = None
    ) -> Iterator[Figure]:
        ideal = workload.flops() / self.machine.flops
        yield Figure(f"{who}: time", seconds, "seconds")
        yield Figure(f"{who}: share of the peak", ideal / seconds, "share", at_least=share)
        yield Figure(f"{who}: resident memory", usage.resident_bytes, "bytes")

    def _run_peer(
        self, peer: str, workload: Workload, outputs: Path | None = None
    ) -> tuple[list[float], Usage]:
        executions = 1 if outputs else 1 + self.repeat
        job = Job(peer, workload, self.machine.threads, executions, self.scratch / "times", outputs)
        (self.scratch / "job").write_bytes(pickle.dumps(job))
        usage = watch(
            [sys.executable, "-m", "bench.peers.worker", self.scratch / "job"],
            None if outputs else KEEP_FREED_MEMORY,
        )
        return json.loads(job.seconds.read_text()), usage


def _largest_difference(ours: Path, theirs: Path) -> float:
    """Over the peer's outputs. It is NaN if any value is."""
    differences = []
    with safe_open(ours, "numpy") as got, safe_open(theirs, "numpy") as expected:
        for name in expected.offset_keys():
            wanted = expected.get_tensor(name)
            differences.append(np.abs(got.get_tensor(name) - wanted).max() / np.abs(wanted).max())
    return float(np.max(differences))
