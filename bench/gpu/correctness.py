"""The stages that compare the GPU's results with the CPU's and PyTorch's, or run a sanitizer."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench.gpu.cases import AttentionCase
from bench.gpu.harness import FailedError, Findings, Harness, Step
from bench.gpu.suite import Variant
from bench.gpu.tensors import worst_error

# NCCL refuses two processes on one GPU unless it takes them for two hosts.
AS_TWO_HOSTS = 'NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK NCCL_SOCKET_IFNAME=lo exec "$@"'


def require_close(got: Path, expected: Path, tolerance: float, findings: Findings) -> None:
    error, tensor = worst_error(got, expected)
    findings |= {"error": error if math.isfinite(error) else None, "in": tensor}
    findings["summary"] = f"error {error:.1e} in {tensor}"
    if error > tolerance:
        raise FailedError(f"{findings['summary']}, where {tolerance:.0e} is allowed")


class Check:
    """The steps of one variant. From its second execution on, the GPU replays a graph."""

    def __init__(self, harness: Harness, variant: Variant) -> None:
        self.harness, self.variant, self.case = harness, variant, variant.case
        self.outputs = harness.scratch / f"{variant.name}.safetensors"

    def execute(self, executable: Path, outputs: Path, under: Sequence[object] = ()) -> None:
        outputs.unlink(missing_ok=True)
        flags = ["--outputs", outputs, "--repeat", self.case.repeat]
        self.harness.execute(self.case, executable, *flags, under=under)

    def against_cpu(self, findings: Findings, under: Sequence[object] = ()) -> None:
        expected = self.harness.scratch / f"{self.case.name}.cpu.safetensors"
        self.execute(self.harness.packed.for_gpu(self.variant), self.outputs, under)
        if not expected.exists():
            self.execute(self.harness.packed.for_cpu(self.case), expected)
        require_close(self.outputs, expected, self.case.tolerance, findings)

    def against_pytorch(self, findings: Findings) -> None:
        expected = self.harness.scratch / f"{self.case.name}.pytorch.safetensors"
        if not expected.exists():
            self.harness.ask_pytorch("results", self.variant, expected)
        if not self.outputs.exists():
            self.execute(self.harness.packed.for_gpu(self.variant), self.outputs)
        require_close(self.outputs, expected, self.case.tolerance, findings)

    def across_processes(self, findings: Findings) -> None:
        mpirun = [self.harness.tool("mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", 2]
        self.against_cpu(findings, [*mpirun, "--bind-to", "none", "sh", "-c", AS_TWO_HOSTS, "sh"])

    def is_reproducible(self, findings: Findings) -> None:
        """Bits that change from run to run show a race between blocks, which no sanitizer sees."""
        again = self.harness.scratch / "again.safetensors"
        if not self.outputs.exists():
            self.execute(self.harness.packed.for_gpu(self.variant), self.outputs)
        self.execute(self.harness.packed.for_gpu(self.variant), again)
        require_close(again, self.outputs, 0, findings)

    def steps(self) -> list[Step]:
        name = self.variant.name
        steps: list[Step] = [(f"{name} cpu", self.against_cpu)]
        steps.append((f"{name} pytorch", self.against_pytorch))
        if isinstance(self.case, AttentionCase):
            steps.append((f"{name} same bits", self.is_reproducible))
        return steps


def small_shapes(harness: Harness) -> list[Step]:
    steps = [step for variant in harness.suite.checked for step in Check(harness, variant).steps()]
    shared = harness.suite.across_processes
    return [*steps, (f"{shared.name} nccl", Check(harness, shared).across_processes)]


def timed_shapes(harness: Harness) -> list[Step]:
    return [step for variant in harness.suite.timed for step in Check(harness, variant).steps()]


def _sanitize(harness: Harness, tool: str, variant: Variant, findings: Findings) -> None:
    sanitizer = [harness.tool("compute-sanitizer"), "--tool", tool, "--error-exitcode", 1]
    # The runtime handles the errors that the driver's functions return.
    sanitizer += [
        "--print-limit",
        5,
        *(["--report-api-errors", "no"] if tool == "memcheck" else []),
    ]
    _, printed = harness.execute(variant.case, harness.packed.for_gpu(variant), under=sanitizer)
    findings["summary"] = printed.strip().split("\n")[-1].strip("= ")


def sanitizers(harness: Harness) -> list[Step]:
    """racecheck is slow, and only attention does more with shared memory than a reduction."""
    suite = harness.suite

    def attentions(variants: list[Variant]) -> list[Variant]:
        return [each for each in variants if isinstance(each.case, AttentionCase)]

    runs = [("memcheck", variant) for variant in suite.checked]
    runs += [("racecheck", variant) for variant in attentions(suite.checked) or suite.checked]
    runs += [("memcheck", variant) for variant in suite.timed]
    return [(f"{v.name} {tool}", partial(_sanitize, harness, tool, v)) for tool, v in runs]
