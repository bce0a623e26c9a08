"""The stages that time the GPU beside PyTorch, and read its counters."""

import json
import statistics
from collections import defaultdict
from functools import partial
from pathlib import Path

from bench.gpu.cases import AttentionCase, Case, ModelCase
from bench.gpu.harness import Findings, Harness, Step, write_json
from bench.gpu.suite import Variant

#: The first execution loads the code, and the second records a graph.
WARM_UPS, REPEAT = 2, 10


def median_seconds(harness: Harness, case: Case, executable: Path) -> float:
    """By the host's clock, from the launch of a graph to its end."""
    stats, _ = harness.execute(case, executable, "--repeat", WARM_UPS + REPEAT)
    return float(statistics.median(stats["seconds"][WARM_UPS:]))


def describe(case: Case, seconds: float) -> str:
    text = f"{seconds * 1e3:.3f} ms"
    if not isinstance(case, AttentionCase):
        return text
    if case.queries == 1:
        cache = 4 * case.batch * case.keys * case.kv_heads * case.head_size
        return f"{text}, {cache / seconds / 1e12:.2f} TB/s"
    return f"{text}, {case.flops * (3.5 if case.grad else 1) / seconds / 1e12:.0f} TFLOP/s"


def _time(harness: Harness, variant: Variant, findings: Findings) -> None:
    findings["seconds"] = median_seconds(harness, variant.case, harness.packed.for_gpu(variant))
    findings["summary"] = describe(variant.case, findings["seconds"])


def _trace(harness: Harness, variant: Variant, findings: Findings) -> None:
    """Times each kernel by the GPU's events. All traces go into one file, a process for each."""
    path, merged = harness.scratch / "trace.json", harness.results / "trace.json"
    flags = ["--trace", path, "--repeat", WARM_UPS + 1]
    harness.execute(variant.case, harness.packed.for_gpu(variant), *flags)
    events = json.loads(path.read_text())["traceEvents"]

    seconds: dict[str, float] = defaultdict(float)
    for event in events:
        if event.get("cat") == "kernel":
            seconds[f"{event['args']['kernel']} at {event['name']}"] += event["dur"] / 1e6
    slowest = sorted(seconds, key=seconds.__getitem__, reverse=True)[:20]
    findings["kernel_seconds"] = {kernel: seconds[kernel] for kernel in slowest}
    findings["summary"] = f"{seconds[slowest[0]] * 1e3:.3f} ms in {slowest[0]}"

    process = harness.suite.timed.index(variant)
    for event in events:
        event["pid"] = process
        if event["name"] == "process_name":
            event["args"]["name"] = variant.name
    earlier = json.loads(merged.read_text())["traceEvents"] if merged.exists() else []
    write_json(merged, {"traceEvents": [e for e in earlier if e["pid"] != process] + events})


def _time_pytorch(harness: Harness, variant: Variant, task: str, findings: Findings) -> None:
    answer = harness.scratch / "pytorch.json"
    harness.ask_pytorch(task, variant, answer)
    findings |= json.loads(answer.read_text())
    findings["summary"] = f"{describe(variant.case, findings['seconds'])} on {findings['device']}"


def timings(harness: Harness) -> list[Step]:
    steps: list[Step] = []
    for variant in harness.suite.timed:
        steps.append((variant.name, partial(_time, harness, variant)))
        steps.append((f"{variant.name} trace", partial(_trace, harness, variant)))
        for peer in ["transformers"] if isinstance(variant.case, ModelCase) else ["flash", "cudnn"]:
            steps.append((f"{variant.name} {peer}", partial(_time_pytorch, harness, variant, peer)))
    return steps


def _profile(harness: Harness, variant: Variant, findings: Findings) -> None:
    ncu = [harness.tool("ncu"), "--clock-control", "none", "--set", "full"]
    ncu += ["--kernel-name", "regex:attention", "--launch-count", "4"]
    _, printed = harness.execute(variant.case, harness.packed.for_gpu(variant), under=ncu)
    findings["report"] = printed.split("\n")


def counters(harness: Harness) -> list[Step]:
    attentions = [each for each in harness.suite.timed if isinstance(each.case, AttentionCase)]
    return [(variant.name, partial(_profile, harness, variant)) for variant in attentions]
