"""Fine-tuning, and serving narrow weights: SmolLM2-135M, unless --model names another Llama."""

import json
import sys
from collections.abc import Iterator
from pydoc_data.topics import topics

from bench.cases.models import NEW_TOKENS, best_rate
from bench.figures import Figure
from bench.peers import llama_cpp
from bench.process import watch
from bench.session import Session, Targets
from bench.workloads import LanguageModel

ENCODE_ALL = """
import json, sys, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1])
tokenizer.encode_batch_fast([json.loads(line) for line in open(sys.argv[2])])
"""


def lora(session: Session) -> Iterator[Figure]:
    """a LoRA step of rank 16 on 2,048 tokens, f32, --memory 2GiB; PyTorch with PEFT"""
    folder, adapter = session.model_folder(), session.scratch / "adapter"
    start = ["--lora-rank", 16, "--length", 8, "--steps", 1, "-o", adapter]
    (text := session.scratch / "start.txt").write_text(topics["pass"])
    session.command("train", folder, "--data", text, "--dtype", "f32", *start)
    workload = LanguageModel(folder, session.tokens(2048), "train", adapter)
    yield from session.race(workload, "--memory", "2GiB", targets=Targets(1.3, memory=0.5))


def narrow_decoding(session: Session) -> Iterator[Figure]:
    """tokens a second with int8 and int4 weights, batch 1, 128 cached"""
    gguf, cached = session.scratch / "model.gguf", session.tokens(128)
    for ours, theirs in ("int8", "q8_0"), ("int4", "q4_0"):
        rate = best_rate(session, cached, "--quantize", ours)
        yield Figure(ours, rate, "rate")
        if "llama.cpp" in session.peers:
            llama_cpp.write_gguf(session.model_folder(), theirs, gguf)
            peer = llama_cpp.rate(gguf, cached, NEW_TOKENS, session.machine.threads, session.repeat)
            yield Figure(
                f"  speed over llama.cpp's {theirs.upper()}", rate / peer, "ratio", at_least=1
            )


def tokenizing(session: Session) -> Iterator[Figure]:
    """100 MB of JSON Lines to the rows of training, against `tokenizers` alone"""
    folder, data, model = (
        session.model_folder(),
        session.scratch / "text.jsonl",
        session.scratch / "small",
    )
    lines = "".join(json.dumps(text) + "\n" for text in topics.values())
    data.write_text(lines * (session.tokens(10**8) // len(lines)))
    # The model is so small that its one step costs next to nothing.
    model.mkdir()
    (model / "tokenizer.json").write_bytes((folder / "tokenizer.json").read_bytes())
    sizes = {"hidden_size": 8, "intermediate_size": 8, "head_dim": 2, "num_hidden_layers": 1}
    (model / "config.json").write_text(json.dumps(LanguageModel(folder, 1).config() | sizes))
    flags = ["--random-weights", "--data", data, "--length", 128, "--steps", 1, "--no-cache"]
    ours = session.command("train", model, *flags, "-o", session.scratch / "tokenized")
    threads = {"RAYON_NUM_THREADS": str(session.machine.threads)}
    theirs = watch([sys.executable, "-c", ENCODE_ALL, folder / "tokenizer.json", data], threads)
    yield Figure("time of the whole command", ours.seconds, "seconds")
    yield Figure("resident memory", ours.resident_bytes, "bytes")
    yield Figure("speed over tokenizers'", theirs.seconds / ours.seconds, "ratio", at_least=1)


CASES = [lora, narrow_decoding, tokenizing]
