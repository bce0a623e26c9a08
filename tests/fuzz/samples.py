"""Gives the fuzzer well-formed inputs to start from.

    python tests/fuzz/samples.py TARGET CORPUS FOLDER...

Copies into CORPUS those files under the folders that the target reads, each in the form in which
Fuzz.cpp takes it. The end-to-end tests leave files of nearly every kind under pytest's --basetemp.
"""

import hashlib
import json
import struct
import sys
from pathlib import Path

MOST_BYTES = 1 << 16
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
RECORD_SUFFIXES = [".json", ".jsonl", ".txt", ".gz"]

# For the targets whose inputs are not files.
WRITTEN = {
    "names": [
        *["h.{6i+j+1}.w[2:5]", "layers.{}.experts.{}.w", "arg0..arg1,arg*"],
        *["w:int4.32.transposed", "w:fp8.64.128.128.scales", "w:mxfp4.32"],
    ],
    "rules": ["batch=dp+fsdp,heads->tp,kv=none", "fully-sharded"],
    "options": [
        *["dp=2,tp=4", "!1,-1,2,1", "dp:1,mp:2", "1.5M", "16GiB", "0.25", "true", "a=b"],
        "--dtype bf16\n--length 128k\n--dim past=4\n--axes arg0=batch,_\n--arch x86-64-v3",
        "--lora-rank 8\n--lora-alpha 16\n--lora-targets q_proj,v_proj\n--quantize int4",
        "--steps 10\n--lr 1e-4\n--schedule cosine\n--accumulate 2\n--clip 1\n--resume true",
        "--target cuda\n--arch sm_90a\n--attention ring\n--token-block none\n--remat full",
        "--end-token 2\n--top-k 5\n--top-p 0.9\n--seed 7\n--threads 2\n--interleave 2",
        "--max length\n--tokens 80e9\n--top 4\n--memory 16G\n--tolerance 1e-5",
    ],
}


def joined(folder, names):
    """The files of one sample, which zero bytes separate. One that is missing is empty."""
    paths = [folder / name for name in names]
    return b"\0".join(path.read_bytes() if path.exists() else b"" for path in paths)


def without_machine_code(executable):
    """A CPU's library is most of the file, and no reader of ours looks into it."""
    manifest_end = 32 + int.from_bytes(executable[16:24], "little")
    if not executable.startswith(b"\x7fELF", manifest_end):
        source = b"// Cuda compilation tools, release 12.4\n//file kernels.cu\n//|int x;\n"
        code = b"\0".join([struct.pack("<Q", 1) + b"c" + source] * 2)
    else:
        code = b"\x7fELF"
    return executable[:24] + struct.pack("<Q", len(code)) + executable[32:manifest_end] + code


def keys_of(path):
    try:
        return set(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        return set()


def samples_of(target, path):
    """What one file gives a target."""
    name, suffix, folder = path.name, path.suffix, path.parent
    match target:
        case "stablehlo" if suffix == ".mlir":
            yield path.read_bytes()
        case "onnx" if suffix == ".onnx":
            yield path.read_bytes()
        case "config" if name == "config.json":
            yield path.read_bytes()
        case "tensors" if name.endswith((".safetensors", ".npz", ".index.json")):
            yield path.read_bytes()
        case "rules" if suffix == ".yml":
            yield b"#\n" + path.read_bytes()
        case "tokenizer" if name == "tokenizer.json":
            yield joined(folder, [*TOKENIZER_FILES, "config.json"])
        case "executable" if suffix == ".mwx":
            yield without_machine_code(path.read_bytes())
        case "executable" if suffix == ".json" and "collectives" in keys_of(path):
            yield path.read_bytes()
        case "machine" if suffix == ".json" and "tflops" in keys_of(path):
            yield path.read_bytes()
        case "records" if suffix in RECORD_SUFFIXES and not keys_of(path) & {"model_type", "mesh"}:
            yield bytes([RECORD_SUFFIXES.index(suffix)]) + path.read_bytes()
        case "corpus" if folder.name == "corpora":
            yield path.read_bytes()
        case "adapter" if name == "adapter_config.json":
            yield joined(folder, [name, "adapter_model.safetensors"])
        case "generation-config" if name == "generation_config.json":
            yield joined(folder, [name, "config.json"])
        case "progress" if suffix == ".json" and name.startswith("step-"):
            yield path.read_bytes()
        case "progress" if name in ("log.jsonl", "unbroken.jsonl"):
            yield path.read_bytes()
        case "tilings" if suffix == ".json" and keys_of(path) & {"forward", "hopper-forward"}:
            yield path.read_bytes()


def main(target, corpus, *folders):
    samples = [text.encode() for text in WRITTEN.get(target, [])]
    for folder in folders:
        for path in filter(Path.is_file, Path(folder).rglob("*")):
            samples += samples_of(target, path)
    Path(corpus).mkdir(parents=True, exist_ok=True)
    for sample in samples:
        if len(sample) <= MOST_BYTES:
            Path(corpus, hashlib.sha1(sample).hexdigest()).write_bytes(sample)


if __name__ == "__main__":
    main(*sys.argv[1:])
