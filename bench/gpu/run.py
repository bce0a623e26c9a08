"""Runs the stages of a packed folder on this machine's GPU. Each writes RESULTS/STAGE.json."""

import argparse
import re
import signal
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.gpu import correctness, instructions, speed, sweep
from bench.gpu.harness import FailedError, Harness, Packed, Step

PRINT_GPU_NAME = """
import ctypes
driver, name = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(256)
assert driver.cuInit(0) == 0 and driver.cuDeviceGetName(name, 255, 0) == 0, "there is no GPU"
print(name.value.decode())
"""


@dataclass(frozen=True)
class Stage:
    steps: Callable[[Harness], list[Step]]
    #: The time for the whole stage, and for any one of its processes, so that a hang costs little.
    seconds: float
    process_seconds: float


# The most telling come first. Together they may take 25 minutes.
STAGES = {
    "correctness": Stage(correctness.small_shapes, 240, 60),
    "instructions": Stage(instructions.recordings, 40, 30),
    "speed": Stage(speed.timings, 240, 60),
    "timed-shapes": Stage(correctness.timed_shapes, 285, 150),
    "sweep": Stage(sweep.sweeps, 285, 60),
    "sanitizers": Stage(correctness.sanitizers, 270, 90),
    "counters": Stage(speed.counters, 120, 60),
}


def main() -> int:
    folder = Path(__file__).resolve().parents[2]
    parser = argparse.ArgumentParser(prog="scripts/gpu-check run FOLDER", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"default: {' '.join(STAGES)}")
    parser.add_argument("--results", type=Path, default=folder / "results", help="a folder")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern of steps' names")
    parser.add_argument("--timeout", type=float, help="seconds for a process, for the stage's own")
    options = parser.parse_args()
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"'{unknown[0]}' is not a stage; expected one of {', '.join(STAGES)}")
    options.results.mkdir(parents=True, exist_ok=True)
    # Being told to stop must end the running process too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        harness = Harness(Packed(folder), options.results.resolve(), Path(scratch))
        chosen = {
            name: [step for step in STAGES[name].steps(harness) if options.only.search(step[0])]
            for name in options.stages or STAGES
        }
        if not any(chosen.values()):
            parser.error(f"no step matches '{options.only.pattern}'")
        harness.allow(60, 60)
        try:
            harness.gpu = harness.launch([sys.executable, "-c", PRINT_GPU_NAME]).strip()
        except FailedError as error:
            sys.exit(f"cannot use NVIDIA's driver: {str(error).splitlines()[-1]}")
        print(f"{harness.gpu}, with code for {harness.arch}", flush=True)

        failed = []
        for name, steps in chosen.items():
            harness.allow(STAGES[name].seconds, options.timeout or STAGES[name].process_seconds)
            if steps and not harness.run_stage(name, steps):
                failed.append(name)
        harness.allow(0, 0)  # Builds that the sweep started ahead are now dropped.
    print(
        f"failed: {', '.join(failed)}" if failed else "no step failed", f"(see {options.results})"
    )
    return 1 if failed else 0
