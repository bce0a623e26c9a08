"""The cases, with the project's targets for them. A case's docstring is its heading."""

import json
from collections.abc import Callable, Iterator

from bench.figures import Figure
from bench.session import Session
from bench.workloads import Attention, LanguageModel

MIB, GIB = 2**20, 2**30

LLAMA_405B = {
    "model_type": "llama",
    "dtype": "bfloat16",
    "num_hidden_layers": 126,
    "hidden_size": 16384,
    "intermediate_size": 53248,
    "num_attention_heads": 128,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
}

Case = Callable[[Session], Iterator[Figure]]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[function.__name__.removesuffix("_time").replace("_", "-")] = function
    return function


@case
def attention(session: Session) -> Iterator[Figure]:
    """causal attention, 8,192 tokens, 8 heads of 64, f32, sp=2"""
    workload = Attention(session.tokens(8192), heads=8, size=64)
    yield from session.race(workload, "--mesh", "sp=2", speedup=1, share_of_peak=0.5)


@case
def attention_grad(session: Session) -> Iterator[Figure]:
    """causal attention and its backward pass, 8,192 tokens, 8 heads of 64, f32, sp=2"""
    workload = Attention(session.tokens(8192), heads=8, size=64, grad=True)
    yield from session.race(workload, "--mesh", "sp=2")


@case
def long_attention(session: Session) -> Iterator[Figure]:
    """causal attention, 131,072 tokens, 1 head of 64, f32, sp=2"""
    workload = Attention(session.tokens(131072), heads=1, size=64)
    stats, usage = session.run(workload, "--mesh", "sp=2")
    yield Figure("time of the first execution", stats["seconds"][0], "seconds")
    yield Figure("resident memory", usage.resident_bytes, "bytes", at_most=512 * MIB)


@case
def forward(session: Session) -> Iterator[Figure]:
    """SmolLM2-135M, all logits of 2,048 tokens, f32"""
    workload = LanguageModel(session.model_folder(), session.tokens(2048))
    yield from session.race(workload, speedup=1, share_of_peak=0.5)


@case
def gradient(session: Session) -> Iterator[Figure]:
    """SmolLM2-135M, loss and gradients of 2,048 tokens, f32"""
    workload = LanguageModel(session.model_folder(), session.tokens(2048), grad=True)
    yield from session.race(workload, speedup=1)


@case
def budget(session: Session) -> Iterator[Figure]:
    """SmolLM2-135M, loss and gradients of 8,192 tokens, f32, --memory 2GiB"""
    workload = LanguageModel(session.model_folder(), session.tokens(8192), grad=True)
    stats, usage = session.run(workload, "--memory", "2GiB")
    yield Figure("time of the first execution", stats["seconds"][0], "seconds")
    yield Figure("peak of the device", stats["peak_bytes_per_device"], "bytes", at_most=2 * GIB)
    yield Figure("resident memory, the compiler's included", usage.resident_bytes, "bytes")


@case
def blockwise_mlp(session: Session) -> Iterator[Figure]:
    """SmolLM2-135M, all logits of 2,048 tokens, f32, 512 tokens at a time against all at once"""
    workload = LanguageModel(session.model_folder(), session.tokens(2048))
    # In turns, as the difference is smaller than a busy machine's drift.
    turns = [
        [session.time(workload, "--token-block", block) for block in ("none", session.tokens(512))]
        for _ in range(1 if session.quick else 2)
    ]
    whole, blocked = map(min, zip(*turns, strict=True))
    yield Figure("time, all at once", whole, "seconds")
    yield Figure("time, in blocks", blocked, "seconds")
    yield Figure("cost of the blocks", blocked / whole - 1, "share", at_most=0.05)


@case
def compile_time(session: Session) -> Iterator[Figure]:
    """compiling SmolLM2-135M for 2,048 tokens, f32"""
    workload = LanguageModel(session.model_folder(), session.tokens(2048))
    seconds = min(session.run(workload)[0]["compile_seconds"] for _ in range(session.repeat))
    yield Figure("time", seconds, "seconds", at_most=5)


@case
def explain_time(session: Session) -> Iterator[Figure]:
    """the whole command explain, for Llama-3.1-405B and 131,072 tokens on 2,048 devices"""
    folder = session.scratch / "Llama-3.1-405B"
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(LLAMA_405B))
    words = ["explain", folder, "--mesh", "fsdp=16,tp=8,sp=16", "--batch", 16, "--length", "128k"]
    for mode in ["forward", "grad"]:
        runs = [session.command(*words, "--mode", mode) for _ in range(session.repeat)]
        yield Figure(f"time, --mode {mode}", min(run.seconds for run in runs), "seconds", at_most=2)
