"""Runs a contender in a process of its own, and watches its time and memory."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# A process starts with the peak of its parent, so a small one stands between.
WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, status)
"""


class Failure(Exception):
    """A case has no figures to trust. The others still run."""


@dataclass(frozen=True)
class Usage:
    seconds: float
    resident_bytes: int


def watch(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Usage:
    words = [str(word) for word in command]
    done = subprocess.run(
        [sys.executable, "-ISc", WATCHER, *words],
        env={**os.environ, **(environment or {})},
        capture_output=True,
        text=True,
    )
    seconds, kibibytes, status = done.stdout.split() or ("", "", "unknown")
    if status != "0":
        raise Failure(f"{' '.join(words)} ended with status {status}\n{done.stderr}")
    return Usage(float(seconds), 1024 * int(kibibytes))


def capture(command: Sequence[object]) -> str:
    """What a command prints."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"{' '.join(words)} ended with status {done.returncode}\n{done.stderr}")
    return done.stdout
