"""Transfers that hide behind kernels, between two processes on a simulated slow link."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.figures import Figure
from bench.process import capture
from bench.session import Session
from bench.workloads import AnyWorkload, Attention, Mlp

MPIRUN = [Path(__file__).parents[2] / "scripts" / "mpirun", "-n", 2]


class Pair:
    """Two processes, whose transfers take a quarter as long as the work does on a fast link."""

    def __init__(self, session: Session, workload: AnyWorkload, *flags: object) -> None:
        self.workload = workload
        self.flags = (*flags, "--threads", max(session.machine.threads // 2, 1))
        times = 2 + session.repeat
        stats, _ = replace(session, launcher=MPIRUN).run(workload, *self.flags, times=times)
        self.fast: float = min(stats["seconds"])
        self.sending: float = self.fast / 4
        self.rate: float = stats["sent_bytes_per_device"] / self.sending
        link = f"MESHWRIGHT_SIMULATED_LINK={self.rate:.0f}"
        self.slow = replace(session, launcher=["env", link, *MPIRUN])

    def hidden_share(self, *flags: object) -> float:
        seconds: float = self.slow.time(self.workload, *self.flags, *flags)
        return 1 - (seconds - self.fast) / self.sending


def overlap(session: Session) -> Iterator[Figure]:
    """a ring, and a tensor-parallel MLP, of two processes over a simulated slow link"""
    attention = Attention(session.tokens(8192), 8, 64)
    ring = Pair(session, attention, "--mesh", "sp=2", "--attention", "ring")
    yield Figure("ring: time of a hop", ring.sending, "seconds")
    yield Figure("ring: share that is hidden", ring.hidden_share(), "share", at_least=0.8)

    mlp = Pair(session, Mlp(session.tokens(8192), 1024), "--mesh", "tp=2")
    machine = json.loads(capture([session.program, "machine", "host"]))
    machine |= {"shared_by_devices": False, "devices_per_host": 2}
    machine["within_host"]["gb_per_second"] = mlp.rate / 1e9
    path = session.scratch / "machine.json"
    path.write_text(json.dumps(machine))
    yield Figure("MLP: time of its gather and its sum", mlp.sending, "seconds")
    yield Figure("MLP: share that is hidden", mlp.hidden_share(), "share")
    yield Figure("MLP: the same with --machine", mlp.hidden_share("--machine", path), "share")


CASES = [overlap]
