"""The stage that compiles each candidate tiling with nvcc, times it, and keeps the best."""

import json
import os
import re
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.gpu.candidates import TilingSweep
from bench.gpu.correctness import require_close
from bench.gpu.executable import ExecutableFile
from bench.gpu.harness import FailedError, Findings, Harness, Step
from bench.gpu.speed import describe, median_seconds
from bench.gpu.table import format_table, with_entries

#: A smaller gain than this is taken for noise, and leaves the shipped tiling in the table.
LEAST_GAIN = 0.01


class Sweeper:
    def __init__(self, harness: Harness) -> None:
        self.harness = harness
        # Some cores stay free for the process that is being timed.
        self.compilers = ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) - 4, 1))
        self.builds: dict[Path, Future[tuple[Path, int]]] = {}

    def build(self, source_only: Path) -> tuple[Path, int]:
        """Gives an executable with code, and the bytes that its kernels spill."""
        harness, executable = self.harness, ExecutableFile(source_only)
        images, spilled = [], 0
        for arch, sources in zip((harness.arch, "sm_90a"), executable.sources(), strict=False):
            folder = harness.scratch / source_only.stem / arch
            folder.mkdir(exist_ok=True, parents=True)
            for name, text in sources.items():
                (folder / name).write_text(text)
            source, ptx, cubin = (folder / f"kernels.{end}" for end in ("cu", "ptx", "cubin"))
            nvcc = [harness.tool("nvcc"), f"--gpu-architecture={arch}"]
            harness.launch([*nvcc, "--std=c++17", "--disable-warnings", "--ptx", source, "-o", ptx])
            log = harness.launch([*nvcc, "--ptxas-options=-v", "--cubin", ptx, "-o", cubin])
            images.append((cubin.read_bytes(), ptx.read_text()))
            spilled += sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
        built = harness.scratch / source_only.name
        executable.write_with_code(built, images)
        return built, spilled

    def candidates_of(self, sweep: TilingSweep) -> dict[int | None, Path]:
        numbers = [None, *range(len(sweep.candidates))]
        paths = {number: self.harness.packed.candidate(sweep, number) for number in numbers}
        return {number: path for number, path in paths.items() if path.exists()}

    def start_builds(self, sweep: TilingSweep) -> None:
        """Those of the next sweep too, which then compile while this one is timed."""
        sweeps = self.harness.suite.sweeps
        for each in sweeps[sweeps.index(sweep) :][:2]:
            for path in self.candidates_of(each).values():
                if path not in self.builds:
                    self.builds[path] = self.compilers.submit(self.build, path)

    def outputs_of(self, sweep: TilingSweep, executable: Path, name: str) -> Path:
        path = self.harness.scratch / f"{name}.safetensors"
        self.harness.execute(sweep.case, executable, "--outputs", path)
        return path

    def record(self, sweep: TilingSweep, winner: Findings) -> None:
        path = self.harness.results / "tilings.json"
        table = json.loads(path.read_text()) if path.exists() else {}
        measured = f"{self.harness.gpu}, {describe(sweep.case, winner['seconds'])}"
        entry = sweep.entry(winner["tiling"]) | {"measured": measured}
        path.write_text(format_table(with_entries(table, {sweep.attention_pass: [entry]})))

    def run(self, sweep: TilingSweep, findings: Findings) -> None:
        self.start_builds(sweep)
        trials: list[Findings] = findings.setdefault("trials", [])
        timed: list[tuple[Findings, Path]] = []
        for number, path in self.candidates_of(sweep).items():
            trial: Findings = {"tiling": "shipped" if number is None else sweep.candidates[number]}
            trials.append(trial)
            try:
                built, trial["spilled_bytes"] = self.builds[path].result()
                trial["seconds"] = median_seconds(self.harness, sweep.case, built)
                timed.append((trial, built))
            except FailedError as error:
                if number is None or self.harness.seconds_left() <= 0:
                    raise
                trial["fault"] = str(error)

        # The other stages have checked the shipped tiling. A faster one must agree with it.
        (shipped, reference), *others = timed
        findings["summary"] = f"shipped {describe(sweep.case, shipped['seconds'])}"
        expected = self.outputs_of(sweep, reference, "shipped")
        for trial, built in sorted(others, key=lambda each: each[0]["seconds"]):
            try:
                got = self.outputs_of(sweep, built, "candidate")
                require_close(got, expected, sweep.case.tolerance, {})
            except FailedError as error:
                trial["fault"] = str(error)
                continue
            findings["summary"] += f"; best other {describe(sweep.case, trial['seconds'])}"
            # The simulator's times mean nothing, so there the best other always goes on.
            is_faster = trial["seconds"] < shipped["seconds"] * (1 - LEAST_GAIN)
            if is_faster or self.harness.gpu.startswith("Simulated"):
                self.record(sweep, trial)
            break
        if faults := [trial for trial in trials if "fault" in trial]:
            raise FailedError(f"{len(faults)} tilings went wrong; the first: {faults[0]['fault']}")


def sweeps(harness: Harness) -> list[Step]:
    sweeper = Sweeper(harness)
    return [(sweep.name, partial(sweeper.run, sweep)) for sweep in harness.suite.sweeps]
