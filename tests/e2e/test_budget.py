"""Rematerialisation, blocks of tokens and `--memory`; and what a gradient step holds and sends."""

import numpy as np
import pytest
from configs import LLAMA_2_7B, LLAMA_3_8B
from tiny_models import random_tokens, tiny_config, tiny_model, write_folder

GIB = 2**30
WIDE = {"intermediate_size": 160, "vocab_size": 301, "max_position_embeddings": 2**14}


@pytest.fixture
def llama_7b(tmp_path):
    return write_folder(tmp_path / "7b", LLAMA_2_7B)


@pytest.mark.parametrize(
    ("family", "mesh", "remat", "tokens"),
    [
        ("llama", None, "none", 7),
        ("llama", "tp=2,sp=2", "full", 8),
        ("llama", "fsdp=2,tp=3", "mlp", 5),
        ("qwen2", "sp=3", "attention", 4),
        ("gpt2", "tp=2", "matmuls", 16),
    ],
)
def test_no_choice_changes_the_gradients(meshwright, tmp_path, family, mesh, remat, tokens):
    model = tiny_model(tmp_path / "model", family, **WIDE if family != "gpt2" else {})
    inputs = {"input_ids": random_tokens(2, 37)}
    plain = meshwright.run(model, inputs=inputs, grad=True, token_block="none")
    got = meshwright.run(
        model, inputs=inputs, grad=True, mesh=mesh, remat=remat, token_block=tokens
    )
    assert not plain.stats["blocks"] and got.stats["blocks"]
    for name, wanted in plain.outputs.items():
        np.testing.assert_allclose(got[name], wanted, atol=2e-5 * np.abs(wanted).max() + 1e-8)


def test_a_budget_gets_the_fastest_choice_that_fits(meshwright, llama_7b):
    flags = {"grad": True, "length": "16k", "mesh": "tp=4"}
    choices = meshwright.explain(llama_7b, sweep=True, **flags)["sweep"]
    chosen = set()
    for budget in [14, 20, 28]:
        report = meshwright.explain(llama_7b, memory=f"{budget}GiB", **flags)
        fitting = [each for each in choices if each["peak_bytes_per_device"] <= budget * GIB]
        fastest = min(fitting, key=lambda each: each["estimated_relative_time"])
        assert report["peak_bytes_per_device"] <= budget * GIB
        assert report["remat"] == fastest["remat"]
        chosen.add(report["remat"])
    assert len(chosen) > 1


def test_a_run_stays_within_its_budget(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model", num_hidden_layers=4, **WIDE)
    flags = {"grad": True, "length": 1024}
    budget = meshwright.explain(model, **flags)["peak_bytes_per_device"] // 2
    assert meshwright.run(model, memory=budget, **flags).stats["peak_bytes_per_device"] <= budget


def test_what_cannot_fit_names_a_change_that_does(meshwright, llama_7b):
    flags = {"grad": True, "length": "8k", "memory": "16GiB"}
    report = meshwright.explain(llama_7b, mesh="fsdp=2", status=1, batch=8, **flags)
    flag, mesh = report["would_fit_with"][0].split(", ")[0].split()
    assert flag == "--mesh" and report["largest_buffers"]
    meshwright.explain(llama_7b, mesh=mesh, batch=8, **flags)

    pinned = meshwright.explain(llama_7b, mesh="tp=4", remat="none", status=1, **flags)
    assert pinned["would_fit_with"][0].startswith("no --remat")


def test_the_peak_in_bf16_is_linear_and_never_above_the_standard_form(meshwright, llama_7b):
    def activations(length, **flags):
        report = meshwright.explain(llama_7b, grad=True, length=length, **flags)
        assert report["dtype"] == "bf16"
        return report["memory"]["activations"]

    lengths = [2048, 4096, 16384]
    bytes_per_token = [activations(length) / length for length in lengths]
    assert max(bytes_per_token) < 1.1 * min(bytes_per_token)
    for length in lengths:
        assert activations(length) <= activations(length, attention="standard")
    wide = meshwright.explain(llama_7b, grad=True, length=16384, dtype="f32")
    assert activations(16384) < 0.55 * wide["memory"]["activations"]


@pytest.mark.parametrize("mesh", [None, "tp=2"])
def test_the_logits_never_exist_whole(meshwright, tmp_path, mesh):
    model = write_folder(tmp_path / "model", LLAMA_3_8B | {"num_hidden_layers": 1})
    report = meshwright.explain(model, grad=True, length="128k", mesh=mesh, remat="full")
    assert report["memory"]["activations"] < 62.6 * GIB / 3
    assert not [each for each in report["largest_buffers"] if "131072, 128256" in each["type"]]


def test_context_grows_with_the_devices_of_a_ring(meshwright, llama_7b):
    sizes = [
        meshwright.explain(llama_7b, grad=True, mesh=f"sp={n}", length=8192 * n, attention="ring")
        for n in [4, 32, 128]
    ]
    activations = [report["memory"]["activations"] for report in sizes]
    assert max(activations) < 1.15 * min(activations)


def test_a_layer_sends_no_more_than_four_all_reduces(meshwright, tmp_path):
    def sent(layers):
        model = write_folder(meshwright.path(), LLAMA_2_7B | {"num_hidden_layers": layers})
        report = meshwright.explain(model, grad=True, mesh="tp=8", batch=2, length=2048)
        return report["sent_bytes_per_device"]

    def all_reduce(size):
        return 2 * size * 7 / 8

    # The gradients of the two norms' gains are summed too, which Megatron's count leaves out.
    assert sent(3) - sent(2) <= 4 * all_reduce(2 * 2048 * 4096 * 2) + 2 * all_reduce(4096 * 4)


def test_a_sharded_loss_sends_no_logits(meshwright, tmp_path):
    model = write_folder(tmp_path / "model", tiny_config(vocab_size=2**16))
    report = meshwright.explain(model, grad=True, mesh="tp=4", batch=2, length=128)
    at_loss = [each for each in report["collectives"] if each["location"].startswith("loss")]
    assert 0 < sum(each["sent_bytes"] for each in at_loss) < 64 * 2 * 128


def test_gathered_weights_do_not_outlive_their_layer(meshwright, llama_7b):
    report = meshwright.explain(llama_7b, grad=True, mesh="fsdp=8", batch=8, length=16)
    layer = 2 * (4 * 4096 * 4096 + 3 * 4096 * 11008)
    # A layer's weights, and its gradients in f32 before they are scattered.
    shards = 3 * report["memory"]["weights"]
    assert report["peak_bytes_per_device"] - shards < 3 * layer


def test_a_budget_gets_the_largest_block_that_fits_and_plan_agrees(meshwright, tmp_path):
    model = write_folder(tmp_path / "model", tiny_config(**WIDE | {"vocab_size": 2**16}))
    flags = {"grad": True, "length": "4k", "mesh": "dp=1", "machine": "h100"}
    choices = meshwright.explain(model, sweep=True, **flags)["sweep"]
    for tokens in 128, 1024:
        budget = max(x["peak_bytes_per_device"] for x in choices if x["token_block"] == tokens)
        report = meshwright.explain(model, memory=budget, **flags)
        (planned,) = meshwright.plan(model, memory=budget, **flags)["candidates"]
        assert report["token_block"] == planned["token_block"] == tokens
        assert report["estimated_seconds"] == planned["estimated_seconds"]
