"""Collectives that travel in parts, and while matmuls run, on a machine with links of its own."""

import pytest
from configs import LLAMA_3_8B
from tiny_models import tiny_model, write_folder


@pytest.fixture
def slow_machine(meshwright):
    """One on which the smallest collective is worth sending in parts."""
    machine = meshwright.machine("h100")
    machine |= {"tflops": {"f32": 1e-6}, "launch_microseconds": 0}
    machine["within_host"] = {"gb_per_second": 1e-4, "latency_microseconds": 0}
    return meshwright.save_json(machine)


def count(report, kind):
    return sum(each["count"] for each in report["collectives"] if each["kind"] == kind)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"mesh": "tp=2", "length": 16}),
        ("llama", {"mesh": "tp=2", "length": 16, "grad": True, "remat": "full"}),
        ("gpt2", {"mesh": "tp=4", "length": 16, "batch": 3, "grad": True}),
        ("gpt2", {"mesh": "tp=2", "length": 32, "token_block": 4, "grad": True}),
        ("qwen2", {"mesh": "tp=3", "length": 12, "grad": True}),
        ("mistral", {"mesh": "sp=2,tp=2", "length": 31, "attention": "ring", "grad": True}),
    ],
)
def test_parts_give_the_same_results(meshwright, tmp_path, slow_machine, family, options):
    model = tiny_model(tmp_path / "model", family)
    whole = meshwright.explain(model, **options)
    parts = meshwright.explain(model, machine=slow_machine, **options)
    assert count(parts, "all-gather") > count(whole, "all-gather")
    assert parts["sent_bytes_per_device"] == whole["sent_bytes_per_device"]
    meshwright.check(model, machine=slow_machine, **options)


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({"mesh": "tp=8", "length": "32k"}, 0.4),
        ({"mesh": "tp=8", "length": "32k", "mode": "train", "remat": "full"}, 0.45),
        ({"mesh": "fsdp=8", "length": "4k", "batch": 8}, 0.2),
        ({"mesh": "fsdp=8", "length": "4k", "batch": 8, "mode": "train"}, 0.25),
    ],
)
def test_the_estimate_finds_most_of_a_models_transfers_hidden(meshwright, options, most):
    model = write_folder(meshwright.path(), LLAMA_3_8B)
    estimate = meshwright.explain(model, machine="h100", **options)["estimate"]
    assert estimate["exposed_seconds"] < most * estimate["communication_seconds"]
