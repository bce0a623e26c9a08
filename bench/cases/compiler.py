"""How long the compiler and the planner take, and how good their estimates are."""

import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.figures import Figure
from bench.process import capture
from bench.session import Session
from bench.workloads import Attention, LanguageModel

KEYS = "num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads"


def _llama(session: Session, *sizes: int, vocabulary: int = 128256, dtype: str = "bf16") -> Path:
    folder = session.scratch / "-".join(map(str, ["llama", *sizes]))
    folder.mkdir(exist_ok=True)
    config = {"model_type": "llama", "dtype": dtype, "vocab_size": vocabulary}
    config |= dict(zip(KEYS.split(), sizes, strict=True))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def compiling(session: Session) -> Iterator[Figure]:
    """compiling the model for 2,048 tokens, f32"""
    folder, length = session.model_folder(), session.tokens(2048)
    words = [
        "compile",
        folder,
        "--dtype",
        "f32",
        "--length",
        length,
        "-o",
        session.scratch / "x.mwx",
    ]
    seconds = {
        mode: min(session.command(*words, "--mode", mode).seconds for _ in range(session.repeat))
        for mode in ("forward", "train")
    }
    yield Figure("the whole command, forward", seconds["forward"], "seconds", at_most=5)
    yield Figure("the whole command, a training step", seconds["train"], "seconds", at_most=3)
    step = LanguageModel(folder, session.tokens(64), "train")
    cached = [session.run(step)[0]["compile_seconds"] for _ in range(2)][1]
    yield Figure("a training step from the cache", cached, "seconds", at_most=0.3)
    if "jax" in session.peers:
        theirs = float(capture([sys.executable, "-m", "bench.peers.xla", folder, length]))
        yield Figure(
            "speed over XLA's, with scanned layers", theirs / seconds["train"], "ratio", at_least=5
        )


def scale(session: Session) -> Iterator[Figure]:
    """compiling a training step of Llama-3.1-8B's width, against 8 layers on 8 devices"""
    usages = []
    for layers, fsdp, sp in (8, 2, 2), (128, 2, 2), (8, 64, 32):
        shape = ["--mesh", f"fsdp={fsdp},sp={sp},tp=2", "--batch", fsdp, "--length", 4096 * sp]
        words = [_llama(session, layers, 4096, 14336, 32, 8), "--mode", "train", *shape]
        runs = [
            session.command("compile", *words, "-o", session.scratch / "x.mwx")
            for _ in range(session.repeat)
        ]
        usages.append(min(runs, key=lambda usage: usage.seconds))
    for label, usage in zip(["128 layers", "4,096 devices"], usages[1:], strict=True):
        yield Figure(f"time with {label}", usage.seconds / usages[0].seconds, "ratio", at_most=1.5)
        memory = usage.resident_bytes / usages[0].resident_bytes
        yield Figure(f"memory with {label}", memory, "ratio", at_most=1.5)


def planning(session: Session) -> Iterator[Figure]:
    """the whole commands explain and plan, for Llama-2-70B and Llama-3.1-405B"""
    large = _llama(session, 80, 8192, 28672, 64, 8, vocabulary=32000)
    largest = _llama(session, 126, 16384, 53248, 128, 8)
    for label, model, words, most in [
        ("explain 405B", largest, "--mesh fsdp=16,tp=8,sp=16 --batch 16 --length 128k --grad", 2),
        (
            "plan 70B decoding on 16",
            large,
            "--devices 16 --machine tpu-v5e --mode decode --batch 96 --length 2k",
            10,
        ),
        (
            "plan 70B training on 16",
            large,
            "--devices 16 --machine h200 --mode train --batch 64 --length 4k",
            10,
        ),
        (
            "plan 405B training on 4,096",
            largest,
            "--devices 4096 --machine h100 --mode train --batch 128 --length 128k",
            60,
        ),
        (
            "plan 405B training on 16,384",
            largest,
            "--devices 16384 --machine h100 --mode train --batch 2048 --length 8k",
            15,
        ),
    ]:
        usage = session.command(label.split()[0], model, *words.split())
        yield Figure(label, usage.seconds, "seconds", at_most=most)


def estimates(session: Session) -> Iterator[Figure]:
    """estimated against measured times on this machine, and the first plan against the fastest"""
    narrow = _llama(session, 6, 512, 1408, 8, 2, vocabulary=8000, dtype="f32")
    wide = _llama(session, 2, 1536, 4096, 12, 12, vocabulary=8000, dtype="f32")
    attention = Attention(session.tokens(8192), 4, 64).model(session.scratch)
    stats = session.scratch / "stats.json"

    def measure(model: Path, *flags: object) -> tuple[float, float]:
        weights = ["--random-weights"] * model.is_dir()
        runs = ["--repeat", 1 + session.repeat, "--stats", stats]
        session.command("run", model, *weights, *runs, *flags)
        report = json.loads(stats.read_text())
        return report["estimated_seconds"], min(report["seconds"])

    errors = []
    for model, length, mode in [
        (narrow, 256, "forward"),
        (narrow, 2048, "forward"),
        (narrow, 512, "grad"),
        (wide, 64, "forward"),
        (wide, 512, "forward"),
        (wide, 256, "grad"),
        (session.model_folder(), 256, "forward"),
        (attention, 8192, "forward"),
    ]:
        for mesh in "dp=1", "tp=2", "sp=2":
            flags = ["--length", session.tokens(length), "--mode", mode, "--mesh", mesh]
            estimated, measured = measure(model, *flags, "--dtype", "f32", "--machine", "host")
            errors.append(abs(estimated / measured - 1))
    yield Figure(
        f"median error of {len(errors)} runs", statistics.median(errors), "share", at_most=0.15
    )
    yield Figure("largest error", max(errors), "share")

    for model, batch, length in (narrow, 1, 2048), (wide, 2, 128):
        shape = ["--batch", batch, "--length", session.tokens(length)]
        plans = session.output("plan", model, "--devices", 2, "--machine", "host", *shape)
        times = [measure(model, *each["flags"])[1] for each in plans["candidates"]]
        label = f"first of {len(times)} plans over the fastest, {batch} x {length}"
        yield Figure(label, times[0] / min(times), "ratio", at_most=1.1)


def pipeline(session: Session) -> Iterator[Figure]:
    """a training step of 8 micro-batches on pp=2, against its estimated time"""
    model = _llama(session, 8, 768, 2048, 12, 4, vocabulary=2000, dtype="f32")
    rows, stats = session.scratch / "rows.npz", session.scratch / "stats.json"
    np.savez(rows, input_ids=np.random.default_rng(0).integers(2000, size=(8, session.tokens(512))))
    step = ["--mesh", "pp=2", "--batch", 8, "--accumulate", 8, "--machine", "host"]
    run = ["--steps", 1 + session.repeat, "--stats", stats, "-o", session.scratch / "staged"]
    session.command("train", model, "--random-weights", "--inputs", rows, *step, *run)
    report = json.loads(stats.read_text())
    measured = min(report["seconds"])
    yield Figure("time", measured, "seconds")
    error = abs(measured / report["estimated_seconds"] - 1)
    yield Figure("difference from the estimate", error, "share", at_most=0.1)


CASES = [compiling, scale, planning, estimates, pipeline]
