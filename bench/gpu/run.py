"""Runs the executables beside this file on the GPU, compares their results with the CPU's, and
times attention and a training step beside PyTorch's."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
REPEAT = 6


def read_floats(path: Path) -> dict[str, NDArray[np.float32]]:
    """The GPU's machine may lack the safetensors package, and NumPy lacks bf16."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name == "__metadata__":
            continue
        first, end = (start + offset for offset in entry["data_offsets"])
        raw = np.frombuffer(
            data[first:end], {"F32": "f4", "F16": "f2", "BF16": "u2"}[entry["dtype"]]
        )
        tensors[name] = (
            (raw.astype("u4") << 16).view("f4") if raw.dtype == "u2" else raw.astype("f4")
        )
    return tensors


def execute(name: str, *flags: object) -> Any:
    """Gives what `--stats` records."""
    libraries = filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(HERE / "lib")])
    with tempfile.NamedTemporaryFile() as stats:
        words = [HERE / "meshwright-run", HERE / f"{name}.mwx", "--stats", stats.name, *flags]
        environment = os.environ | {"LD_LIBRARY_PATH": ":".join(libraries)}
        subprocess.run([*map(str, words)], env=environment, check=True)
        return json.loads(Path(stats.name).read_text())


def check(name: str, tolerance: float) -> tuple[bool, bool]:
    """Whether it passed, and whether it was simulated. The second execution replays a graph."""
    with tempfile.NamedTemporaryFile() as outputs:
        stats = execute(name, "--random-weights", "--repeat", 2, "--outputs", outputs.name)
        got, expected = read_floats(Path(outputs.name)), read_floats(HERE / f"{name}.safetensors")
    error = np.max([np.abs(got[key] - x).max() / np.abs(x).max() for key, x in expected.items()])
    verdict = "passed" if error <= tolerance else "FAILED"
    print(f"{name:16}{verdict}, error {error:.1e}" + " (simulated)" * stats["simulated"])
    return bool(error <= tolerance), stats["simulated"]


def pytorch_attention() -> Callable[[], object]:
    import torch

    q, k, v = torch.randn(3, 1, 16, 16384, 128, dtype=torch.bfloat16, device="cuda")
    return lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def pytorch_step() -> Callable[[], object]:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(HERE / "timed")).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    ids = torch.randint(model.config.vocab_size, (1, 8192), device="cuda")

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def race(name: str, prepare_peer: Callable[[], Callable[[], object]]) -> None:
    stats = execute(name, "--random-weights", "--repeat", REPEAT)
    ours = min(stats["seconds"][1:])
    print(f"{name:16}{ours * 1e3:.2f} ms, {stats['flops_per_device'] / ours / 1e12:.0f} TFLOP/s")
    try:
        import torch

        work, times = prepare_peer(), []
    except (ImportError, AssertionError) as error:
        print(f"{'':16}PyTorch cannot run here: {error}")
        return
    for _ in range(REPEAT):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    print(f"{'':16}PyTorch {min(times) * 1e3:.2f} ms: we have {min(times) / ours:.2f}x its speed")


def main() -> int:
    checks = json.loads((HERE / "checks.json").read_text())
    passed, simulated = zip(*(check(*each) for each in checks.items()), strict=True)
    if all(passed) and not any(simulated) and (HERE / "step.mwx").exists():
        race("attention", pytorch_attention)
        race("step", pytorch_step)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
