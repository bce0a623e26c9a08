"""How a contender is measured.

Each runs in a process of its own, warms up, and is then timed by the best of its executions.
On a busy machine they can alternate in rounds, so that a slow spell does not fall on one alone.
A peer keeps its freed memory, as Meshwright's arena does, and so does not pay for page faults. Its
memory is measured in another process, without that.
"""

import json
import math
import os
import pickle
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from bench.figures import Figure
from bench.machine import Machine
from bench.peers import PEERS
from bench.peers.worker import Job
from bench.process import Failure, Usage, capture, watch
from bench.workloads import LEARNING_RATE, AnyWorkload, LanguageModel, Workload, trains

KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
# Of an output's largest magnitude. A time counts only if the outputs agree.
MOST_DIFFERENCE = {"f32": 1e-3, "bf16": 3e-2}


@dataclass(frozen=True)
class Targets:
    speedup: float | None = None
    share_of_peak: float | None = None
    over_ringattention: float | None = None
    memory: float | None = None


@dataclass(frozen=True)
class Session:
    program: Path
    flags: list[str]
    peers: list[str]
    model: str
    machine: Machine
    scratch: Path
    repeat: int
    rounds: int
    quick: bool
    launcher: Sequence[object] = ()

    def tokens(self, length: int) -> int:
        return length // 32 if self.quick else length

    def model_folder(self) -> Path:
        return Path(self.model) if Path(self.model).is_dir() else _download(self.model)

    def command(self, *words: object) -> Usage:
        settings = ["--threads", self.machine.threads, *self.flags]
        return watch([*self.launcher, self.program, words[0], *settings, *words[1:]])

    def output(self, *words: object) -> Any:
        """What a command prints as JSON."""
        return json.loads(
            capture([self.program, *words, "--threads", self.machine.threads, "--json"])
        )

    def executions(self, workload: AnyWorkload) -> int:
        """Short work is repeated for about half a second."""
        brief = 0 if self.quick else min(int(0.5 * self.machine.flops / workload.flops()), 50)
        return 1 + max(self.repeat, brief)

    def run(self, workload: AnyWorkload, *flags: object, times: int = 1) -> tuple[Any, Usage]:
        """Gives what `--stats` records, and what the process took. Leaves the outputs in `ours`."""
        inputs, stats = self.scratch / "inputs.safetensors", self.scratch / "stats.json"
        save_file(workload.inputs(), inputs)
        words = [workload.model(self.scratch), "--inputs", inputs, "--stats", stats]
        words += [*workload.flags(), *flags]
        if trains(workload):
            folder, log = self.scratch / "trained", self.scratch / "log"
            steps = ["--steps", times, "--lr", LEARNING_RATE]
            usage = self.command("train", *words, *steps, "-o", folder, "--log", log)
            shutil.rmtree(folder)
            loss = json.loads(log.read_text().splitlines()[-1])["loss"]
            save_file({"loss": np.array(loss, np.float32)}, self.ours)
        else:
            usage = self.command("run", *words, "--repeat", times, "--outputs", self.ours)
        return json.loads(stats.read_text()), usage

    @property
    def ours(self) -> Path:
        return self.scratch / "ours.safetensors"

    @property
    def theirs(self) -> Path:
        return self.scratch / "theirs.safetensors"

    def time(self, workload: AnyWorkload, *flags: object) -> float:
        stats, _ = self.run(workload, *flags, times=self.executions(workload))
        return float(min(stats["seconds"][1:]))

    def race(self, workload: Workload, *flags: str, targets: Targets) -> Iterator[Figure]:
        """Meshwright, with `flags`, against each peer that has the workload."""
        times = {name: math.inf for name in self.peers if PEERS[name][1](workload)}
        exact = None
        if isinstance(workload, LanguageModel) and workload.mode == "grad" and times:
            exact = self._exact_gradients(workload)

        seconds, errors = math.inf, {}
        for _ in range(self.rounds):
            stats, usage = self.run(workload, *flags, times=self.executions(workload))
            seconds = min(seconds, *stats["seconds"][1:])
            if exact:
                errors["error"] = _require_agreement(self.ours, exact, "f64", workload)
            for peer, best in times.items():
                times[peer] = min(best, self._time_function(PEERS[peer][0], workload))
                if exact:
                    errors[f"{peer}'s error"] = _largest_difference(self.theirs, exact)
                else:
                    _require_agreement(self.ours, self.theirs, peer, workload)

        ideal = workload.flops() / self.machine.peak(workload.dtype)
        yield Figure("time", seconds, "seconds")
        yield Figure("share of the peak", ideal / seconds, "share", at_least=targets.share_of_peak)
        for label, error in errors.items():
            yield Figure(f"{label} against f64", error, "error")
        for peer in times:
            least = targets.over_ringattention if peer == "ringattention" else targets.speedup
            label = f"speed over {peer}'s ({ideal / times[peer]:.0%} of the peak)"
            yield Figure(label, times[peer] / seconds, "ratio", at_least=least)
        if targets.memory and "pytorch" in times:
            theirs = self._run_peer(PEERS["pytorch"][0], workload, executions=2)
            yield Figure("resident memory", usage.resident_bytes, "bytes")
            ratio = usage.resident_bytes / theirs.resident_bytes
            yield Figure("memory over pytorch's", ratio, "ratio", at_most=targets.memory)

    def time_agreeing(self, function: str, workload: Workload) -> float:
        """Of a peer's function, whose outputs must be those of the last run."""
        seconds = self._time_function(function, workload)
        _require_agreement(self.ours, self.theirs, function, workload)
        return seconds

    @property
    def package(self) -> Path:
        """The folder of the Python package that was built with the program."""
        return self.program.parents[1] / "python"

    def _time_function(self, function: str, workload: Workload) -> float:
        path = os.pathsep.join([str(self.package), *sys.path])
        environment = KEEP_FREED_MEMORY | {"PYTHONPATH": path}
        self._run_peer(function, workload, self.executions(workload), self.theirs, environment)
        return float(min(json.loads((self.scratch / "times").read_text())[1:]))

    def _exact_gradients(self, workload: LanguageModel) -> Path:
        """A peer's gradients in f32 are no reference: their own rounding can exceed the limit."""
        path = self.scratch / "exact.safetensors"
        self._run_peer("bench.peers.pytorch:exact", workload, executions=1, outputs=path)
        return path

    def _run_peer(
        self,
        function: str,
        workload: Workload,
        executions: int,
        outputs: Path | None = None,
        environment: dict[str, str] | None = None,
    ) -> Usage:
        file, times = self.scratch / "job", self.scratch / "times"
        job = Job(function, workload, self.machine.threads, executions, times, outputs)
        file.write_bytes(pickle.dumps(job))
        return watch([sys.executable, "-m", "bench.peers.worker", file], environment)


@cache
def _download(model: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model, allow_patterns=["*.json", "*.safetensors"]))
    except (OSError, ValueError) as error:
        raise Failure(f"cannot get {model}; give --model a folder: {error}") from error


def _require_agreement(ours: Path, theirs: Path, whose: str, workload: Workload) -> float:
    difference = _largest_difference(ours, theirs)
    if not difference <= MOST_DIFFERENCE[workload.dtype]:
        raise Failure(f"the outputs differ from those of {whose} by {difference:.1e}")
    return difference


def _largest_difference(ours: Path, theirs: Path) -> float:
    """Over the peer's outputs. It is NaN if any value is."""
    differences = []
    with safe_open(ours, "torch") as got, safe_open(theirs, "torch") as expected:
        for name in expected.offset_keys():
            wanted = expected.get_tensor(name)
            differences.append((got.get_tensor(name) - wanted).abs().max() / wanted.abs().max())
    return float(np.max(differences))
