"""Runs a stage's steps, each within the time that is left, and records them as it goes."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.gpu import tensors
from bench.gpu.candidates import TilingSweep
from bench.gpu.cases import Case, ModelCase
from bench.gpu.executable import ExecutableFile
from bench.gpu.suite import SUITES, Variant

Findings = dict[str, Any]
#: A name, and work that adds to the findings. What it has added is kept if it then fails.
Step = tuple[str, Callable[[Findings], None]]
#: The exit status with which a helper process says that this machine lacks what it needs.
UNAVAILABLE = 77
#: From the runtime's warning, after which a run says nothing of the kernels for sm_90a.
FAILED_PROBE = "differ between wgmma and mma.sync"


class FailedError(Exception):
    status = "failed"


class TimedOutError(FailedError):
    status = "timed out"


class SkippedError(Exception):
    status = "skipped"


@dataclass(frozen=True)
class Packed:
    """Where things are in a packed folder."""

    folder: Path

    @property
    def description(self) -> Path:
        return self.folder / "gpu-check.json"

    @property
    def runtime(self) -> Path:
        return self.folder / "bin" / "meshwright-run"

    def for_gpu(self, variant: Variant) -> Path:
        return self.folder / "executables" / f"{variant.name}.mwx"

    def for_cpu(self, case: Case) -> Path:
        return self.folder / "executables" / f"{case.name}.cpu.mwx"

    def candidate(self, sweep: TilingSweep, number: int | None) -> Path:
        """None is the shipped table's tiling."""
        suffix = "shipped" if number is None else number
        return self.folder / "executables" / f"{sweep.name}.{suffix}.mwx"


def write_json(path: Path, value: object) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, indent=1) + "\n")
    partial.replace(path)


class Harness:
    def __init__(self, packed: Packed, results: Path, scratch: Path) -> None:
        self.packed, self.results, self.scratch = packed, results, scratch
        description = json.loads(packed.description.read_text())
        self.arch, self.suite = (
            description["arch"],
            SUITES[description["size"]](description["arch"]),
        )
        self.gpu = "unknown"
        self._deadline = self._process_seconds = 0.0

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def allow(self, seconds: float, process_seconds: float) -> None:
        self._deadline, self._process_seconds = time.monotonic() + seconds, process_seconds

    def launch(self, words: Sequence[object], libraries: Iterable[Path] = ()) -> str:
        """Gives all that a process printed. At its timeout it is killed with what it started."""
        limit = min(self._process_seconds, self.seconds_left())
        if limit <= 0:
            raise TimedOutError("the stage's time is up")
        path = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, libraries)])
        with subprocess.Popen(
            [*map(str, words)],
            env=os.environ | {"LD_LIBRARY_PATH": ":".join(path)},
            cwd=self.packed.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            process_group=0,
        ) as process:
            try:
                output, _ = process.communicate(timeout=limit)
            except subprocess.TimeoutExpired as late:
                so_far = (late.output or b"").decode(errors="replace")
                raise TimedOutError(f"{words[0]} took over {limit:.0f} s\n{so_far}") from None
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if process.returncode == UNAVAILABLE:
            raise SkippedError(output.strip().splitlines()[-1])
        if process.returncode != 0:
            raise FailedError(f"{words[0]} exited with {process.returncode}\n{output[-4000:]}")
        return output

    def tool(self, name: str) -> str:
        if path := shutil.which(name):
            return path
        raise SkippedError(f"{name} is not on the PATH")

    def weights_of(self, case: Case) -> Path | None:
        if not isinstance(case, ModelCase):
            return None
        folder = self.scratch / case.model.name
        if not (folder / "model.safetensors").exists():
            folder.mkdir(exist_ok=True)
            case.model.write_checkpoint(folder)
        return folder

    def inputs_of(self, case: Case, executable: Path) -> Path:
        path = self.scratch / f"{case.name}.inputs.safetensors"
        if not path.exists():
            tensors.write(path, ExecutableFile(executable).inputs(), case.values_of)
        return path

    def execute(
        self, case: Case, executable: Path, *flags: object, under: Sequence[object] = ()
    ) -> tuple[Findings, str]:
        """Gives what `--stats` records, and what was printed."""
        stats, weights = self.scratch / "stats.json", self.weights_of(case)
        stats.unlink(missing_ok=True)
        words = [*under, self.packed.runtime, executable, "--stats", stats, *flags]
        words += ["--inputs", self.inputs_of(case, executable)]
        words += ["--weights", weights] if weights else []
        # The last are cuBLAS and NCCL from pip's packages, which PyTorch brings.
        pip = [lib for folder in sys.path for lib in sorted(Path(folder).glob("nvidia/*/lib"))]
        printed = self.launch(words, [self.packed.folder / "lib", *pip])
        if FAILED_PROBE in printed:
            raise FailedError(printed)
        return json.loads(stats.read_text()), printed

    def ask_pytorch(self, task: str, variant: Variant, answer: Path) -> None:
        """In a process of its own, which can be timed out, and which frees the GPU when it ends."""
        case, request = variant.case, self.scratch / "request.pickle"
        inputs = self.inputs_of(case, self.packed.for_gpu(variant))
        request.write_bytes(pickle.dumps((task, case, inputs, self.weights_of(case), answer)))
        self.launch([sys.executable, "-m", "bench.gpu.pytorch", request])

    def run_stage(self, name: str, steps: list[Step]) -> bool:
        """Whether no step failed. The record is whole at all times, even if this process dies."""
        records: dict[str, Findings] = {step: {"status": "not reached"} for step, _ in steps}

        def save() -> None:
            whole = {"gpu": self.gpu, "arch": self.arch, "steps": records}
            write_json(self.results / f"{name}.json", whole)

        save()
        for step, work in steps:
            if self.seconds_left() > 0:
                records[step]["status"] = "started"
                save()
                _attempt(work, records[step])
                save()
            said = records[step].get("reason") or records[step].get("summary") or ""
            summary = said.split("\n")[0]
            print(f"{name:12}{step:68} {records[step]['status']:10} {summary}", flush=True)
        return all(record["status"] in ("passed", "skipped") for record in records.values())


def _attempt(work: Callable[[Findings], None], findings: Findings) -> None:
    start = time.monotonic()
    try:
        work(findings)
        findings["status"] = "passed"
    except (FailedError, SkippedError) as error:
        findings |= {"status": error.status, "reason": str(error)}
    except Exception as error:
        # A fault in one step must not cost the others their time on the GPU.
        findings |= {"status": "failed", "reason": f"{error!r}\n{traceback.format_exc()}"}
    findings["step_seconds"] = round(time.monotonic() - start, 1)
