"""Fills a folder with all that run.py needs: the runtime, executables, and the CPU's results.

Inputs and weights are drawn from a seed on both sides, so they do not travel.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

MOST_BYTES = 64 * 2**20
TOLERANCES = {"f32": 1e-4, "f16": 1e-2, "bf16": 5e-2}
# Every machine has these, and they must match its loader.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|pthread|rt|gcc_s|stdc\+\+)\.so")

TINY = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 128,
    "intermediate_size": 200,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "vocab_size": 250,
    "max_position_embeddings": 16384,
}
TIMED = TINY | {
    "num_hidden_layers": 16,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 32000,
}
ATTENTION = """!x = tensor<1x16384x16x128xbf16>
func.func @main(%q: !x, %k: !x, %v: !x) -> !x {
  %o = mw.attention %q, %k, %v causal : !x, !x, !x -> !x
  return %o : !x
}"""

CHECKS = {
    f"{form}-{dtype}": f"--attention {form} --mesh {mesh} --dtype {dtype} {mode}".split()
    for form, mesh, dtype, mode in [
        ("blockwise", "dp=1", "f32", "--grad"),
        ("blockwise", "fsdp=2,tp=2", "f16", "--grad"),
        ("ring", "sp=2", "bf16", ""),
        ("ring", "tp=2,sp=2", "f16", "--grad"),
        ("ulysses", "sp=2", "bf16", "--grad"),
        ("split-kv", "sp=4", "f32", ""),
    ]
}


def meshwright(*words: object) -> None:
    program = Path(os.environ["MESHWRIGHT_BIN"]) / "meshwright"
    subprocess.run([program, *map(str, words)], check=True)


def copy_runtime(folder: Path) -> None:
    program = Path(os.environ["MESHWRIGHT_BIN"]) / "meshwright-run"
    shutil.copy(program, folder)
    (folder / "lib").mkdir(exist_ok=True)
    for library in re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", program], text=True)):
        if not SYSTEM_LIBRARIES.match(Path(library).name):
            shutil.copy(library, folder / "lib")


def write_model(folder: Path, config: object) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check pack", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--only", choices=CHECKS, help="one check, and nothing to time")
    options = parser.parse_args()
    folder, cuda = options.folder, ["--target", "cuda", "--arch", options.arch]
    folder.mkdir(parents=True, exist_ok=True)
    copy_runtime(folder)
    shutil.copy(Path(__file__).with_name("run.py"), folder)

    tolerances, tiny = {}, write_model(folder / "tiny", TINY)
    for name in [options.only] if options.only else CHECKS:
        flags = [tiny, "--batch", 2, "--length", 150, *CHECKS[name]]
        meshwright("compile", *flags, *cuda, "-o", folder / f"{name}.mwx")
        meshwright("run", *flags, "--random-weights", "--outputs", folder / f"{name}.safetensors")
        tolerances[name] = TOLERANCES[name.rsplit("-")[-1]]
    (folder / "checks.json").write_text(json.dumps(tolerances))

    if not options.only:
        (folder / "attention.mlir").write_text(ATTENTION)
        meshwright("compile", folder / "attention.mlir", *cuda, "-o", folder / "attention.mwx")
        step = ["--mode", "train", "--dtype", "bf16", "--batch", 1, "--length", 8192]
        timed = write_model(folder / "timed", TIMED)
        meshwright("compile", timed, *step, *cuda, "-o", folder / "step.mwx")

    size = sum(file.stat().st_size for file in folder.rglob("*"))
    print(f"{folder}: {size / 2**20:.1f} MiB", file=sys.stderr)
    sys.exit(f"that is more than {MOST_BYTES >> 20} MiB" if size > MOST_BYTES else 0)


if __name__ == "__main__":
    main()
