"""The process in which a peer runs. Its one argument is a pickled `Job`."""

import json
import pickle
import pkgutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from bench.workloads import Workload


@dataclass(frozen=True)
class Job:
    peer: str
    """Its function, as `module:name`."""
    workload: Workload
    threads: int
    executions: int
    seconds: Path
    """Gets the time of each execution."""
    outputs: Path | None


def work(job: Job) -> None:
    prepare = pkgutil.resolve_name(job.peer)
    execute = prepare(job.workload, job.workload.inputs(), job.threads)
    seconds: list[float] = []
    for _ in range(job.executions):
        start = time.perf_counter()
        outputs = execute()
        seconds.append(time.perf_counter() - start)
        if job.outputs and len(seconds) == job.executions:
            # NumPy cannot take PyTorch's bf16.
            floats = {name: x.float() if hasattr(x, "float") else x for name, x in outputs.items()}
            save_file(
                {name: np.asarray(x, "f4", order="C") for name, x in floats.items()}, job.outputs
            )
        del outputs
    job.seconds.write_text(json.dumps(seconds))


if __name__ == "__main__":
    work(pickle.loads(Path(sys.argv[1]).read_bytes()))
