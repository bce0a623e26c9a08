"""A whole model: SmolLM2-135M, unless --model names another Llama."""

import json
from collections.abc import Iterator
from typing import Any

from safetensors.numpy import save_file

from bench.figures import Figure
from bench.machine import measure_machine
from bench.peers import llama_cpp
from bench.session import Session, Targets
from bench.workloads import LanguageModel

NEW_TOKENS = 48


def forward(session: Session) -> Iterator[Figure]:
    """all logits of 2,048 tokens, f32"""
    workload = LanguageModel(session.model_folder(), session.tokens(2048))
    yield from session.race(workload, targets=Targets(1.5, 0.7))


def gradient(session: Session) -> Iterator[Figure]:
    """loss and gradients of 2,048 tokens, f32"""
    workload = LanguageModel(session.model_folder(), session.tokens(2048), "grad")
    yield from session.race(workload, targets=Targets(speedup=1))


def training(session: Session) -> Iterator[Figure]:
    """an AdamW step on 2,048 tokens, f32, --memory 2400MiB"""
    workload = LanguageModel(session.model_folder(), session.tokens(2048), "train")
    yield from session.race(
        workload, "--memory", "2400MiB", targets=Targets(1.5, 0.6, memory=1 / 3)
    )


def budget(session: Session) -> Iterator[Figure]:
    """loss and gradients of 8,192 tokens, f32, --memory 2GiB"""
    workload = LanguageModel(session.model_folder(), session.tokens(8192), "grad")
    stats, usage = session.run(workload, "--memory", "2GiB")
    yield Figure("time of the first execution", stats["seconds"][0], "seconds")
    yield Figure("peak of the device", stats["peak_bytes_per_device"], "bytes", at_most=2**31)
    yield Figure("resident memory, the compiler's included", usage.resident_bytes, "bytes")


def blockwise_mlp(session: Session) -> Iterator[Figure]:
    """all logits of 2,048 tokens, f32, 512 tokens at a time against all at once"""
    workload = LanguageModel(session.model_folder(), session.tokens(2048))
    # Alternately, as the difference is smaller than a busy machine's drift.
    rounds = [
        [session.time(workload, "--token-block", block) for block in ("none", session.tokens(512))]
        for _ in range(1 if session.quick else 2)
    ]
    whole, blocked = map(min, zip(*rounds, strict=True))
    yield Figure("cost of the blocks", blocked / whole - 1, "share", at_most=0.05)


def _generate(session: Session, prompt: int, *flags: object) -> Any:
    workload = LanguageModel(session.model_folder(), prompt)
    inputs, stats = session.scratch / "inputs.safetensors", session.scratch / "stats.json"
    save_file(workload.inputs(), inputs)
    files = ["--inputs", inputs, "--outputs", session.ours, "--stats", stats]
    length = ["--max-new-tokens", NEW_TOKENS, "--ignore-end-tokens"]
    session.command("generate", workload.folder, "--dtype", "f32", *files, *length, *flags)
    return json.loads(stats.read_text())


def best_rate(session: Session, prompt: int, *flags: object) -> float:
    runs = (_generate(session, prompt, *flags) for _ in range(session.repeat))
    return float(max(stats["tokens_per_second"] for stats in runs))


def generation(session: Session) -> Iterator[Figure]:
    """tokens a second in f32, batch 1: prefill of 512, and decoding with 128 and 8,192 cached"""
    gguf, threads = session.scratch / "model.gguf", session.machine.threads
    if "llama.cpp" in session.peers:
        llama_cpp.write_gguf(session.model_folder(), "f32", gguf)

    def compare(label: str, ours: float, prompt: int, new: int, least: float) -> Iterator[Figure]:
        yield Figure(label, ours, "rate")
        if "llama.cpp" in session.peers:
            theirs = llama_cpp.rate(gguf, prompt, new, threads, session.repeat)
            yield Figure("  speed over llama.cpp's", ours / theirs, "ratio", at_least=least)

    prompt = session.tokens(512)
    first = min(_generate(session, prompt)["seconds_to_first_token"] for _ in range(session.repeat))
    yield from compare("prefill", prompt / first, prompt, 0, least=1)
    for cached in session.tokens(128), session.tokens(8192):
        stats = _generate(session, cached)
        rate = best_rate(session, cached) if cached < 1024 else stats["tokens_per_second"]
        # Neighbours on a shared machine move the bandwidth by the minute.
        machines = session.machine, measure_machine(session.scratch, threads)
        bandwidth = max(machine.bandwidth for machine in machines)
        yield from compare(f"decoding after {cached}", rate, cached, NEW_TOKENS, least=1.1)
        read = rate * (stats["memory"]["weights"] + stats["memory"]["kv_cache"])
        yield Figure("  share of the bandwidth", read / bandwidth, "share", at_least=0.8)

    each = max(threads // 2, 1)
    alone = best_rate(session, prompt, "--threads", each)
    shared = best_rate(session, prompt, "--threads", 2 * each, "--mesh", "sp=2")
    yield Figure("decoding on sp=2 over one such device", shared / alone, "ratio", at_least=0.85)


CASES = [forward, gradient, training, budget, blockwise_mlp, generation]
