"""Estimates beside published training steps, whose sources are in docs/planning.md."""

import statistics

from tiny_models import write_folder

MPT = {
    "model_type": "gpt2",
    "n_embd": 4096,
    "n_layer": 32,
    "n_head": 32,
    "vocab_size": 50368,
    "n_positions": 65536,
}
# The model, the mesh, batch, length, remat and accumulate, and the published seconds.
STEPS = [
    ("Llama-3.1-8B", "fsdp=8", 16, 8192, "mlp", 1, 2.457),
    ("Llama-3.1-70B", "fsdp=32,tp=8", 512, 8192, "full", 1, 25.113),
    ("Llama-3.1-70B", "fsdp=32,sp=2", 128, 8192, "full", 4, 18.9),
    ("DeepSeek-V3", "pp=4,fsdp=4,ep=64", 8192, 4096, "full", 32, 37.87),
    ("Qwen3-30B-A3B", "ep=8", 512, 4096, "full", 16, 21.773),
    ("gpt-oss-120b", "dp=2,pp=4,ep=8", 1280, 4096, "none", 80, 14.066),
    (MPT, "fsdp=256", 1536, 2048, "none", 1, 1.214),
    (MPT, "fsdp=8", 16, 65536, "full", 2, 67.01),
    (MPT, "fsdp=8", 128, 8192, "full", 2, 18.9),
    (MPT, "fsdp=8", 48, 2048, "none", 1, 1.155),
]


def test_the_estimates_are_near(meshwright, tmp_path):
    # The first two ran on a variant of the H100.
    variant = meshwright.save_json(meshwright.machine("h100") | {"memory_gb_per_second": 2400})
    errors = []
    for number, (model, mesh, batch, length, remat, count, seconds) in enumerate(STEPS):
        options = {
            "mesh": mesh,
            "batch": batch,
            "length": length,
            "remat": remat,
            "accumulate": count,
        }
        options |= {
            "machine": variant if number < 2 else "h100",
            "rules": "fully-sharded" if ",sp" in mesh else None,
        }
        model = write_folder(tmp_path / "mpt", MPT) if model is MPT else model
        report = meshwright.explain(model, mode="train", dtype="bf16", memory="1000GiB", **options)
        errors.append(abs(report["estimated_seconds"] / seconds - 1))
    assert statistics.median(errors) < 0.12
    assert max(errors) < 0.35
