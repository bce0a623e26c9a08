"""Mixtures of experts are right on every mesh and under any routing, and cost what they should."""

import re

import numpy as np
import pytest
from configs import DEEPSEEK_V3, GPT_OSS_20B, QWEN_3_30B_A3B
from generation import expect_greedy, generate, left_padded
from tiny_models import (
    EXPERT_FAMILIES,
    random_tokens,
    tiny_config,
    tiny_model,
    tiny_weights,
    write_folder,
)
from training import train

FORMS = ["gather", "all-to-all"]


def skewed(folder, favourites, **fields):
    """A gpt-oss whose routers send every token to these experts."""
    config = tiny_config("gpt_oss", num_experts_per_tok=len(favourites), **fields)
    weights = tiny_weights(config)
    for name, weight in weights.items():
        if name.endswith("router.bias"):
            weight[favourites] += 30
    return write_folder(folder, config, weights)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("family", "mesh"),
    [
        ("mixtral", "ep=3"),
        ("mixtral", "ep=8"),
        ("granitemoe", "ep=2,tp=3"),
        ("qwen3_moe", "fsdp=2,ep=2,sp=2"),
        ("gpt_oss", "dp=2,ep=3"),
        ("deepseek_v3", "ep=2,tp=2,sp=2"),
    ],
)
def test_gradients_are_right_on_any_mix_of_axes(meshwright, tmp_path, family, mesh, form):
    model = tiny_model(tmp_path / "model", family)
    meshwright.check(model, grad=True, batch=3, length=37, mesh=mesh, experts=form, token_block=8)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("favourites", [[2], [0, 1], [5, 0, 1]])
def test_no_token_is_dropped_when_all_choose_alike(meshwright, tmp_path, favourites, form):
    model = skewed(tmp_path / "model", favourites, num_local_experts=6)
    options = {"inputs": {"input_ids": random_tokens(3, 50)}, "grad": True}
    expected = meshwright.run(model, **options)
    options |= {"mesh": "ep=3", "experts": form, "token_block": 16}
    done, report = meshwright.run(model, **options), meshwright.explain(model, **options)
    assert done.stats["sent_bytes_per_device"] > report["sent_bytes_per_device"] or form == "gather"
    for name, value in expected.outputs.items():
        np.testing.assert_allclose(done[name], value, atol=2e-5, err_msg=name)
    unused = np.delete(done["grad.model.layers.0.mlp.experts.down_proj"], favourites, 0)
    assert not unused.any()
    assert done.stats["peak_bytes_per_device"] == report["peak_bytes_per_device"]


@pytest.mark.parametrize("form", FORMS)
def test_processes_agree_on_the_number_of_rounds(meshwright, tmp_path, form):
    model = skewed(tmp_path / "model", [3])
    options = {"inputs": {"input_ids": random_tokens(2, 60)}, "grad": True}
    options |= {"mesh": "ep=2", "experts": form, "token_block": 8}
    expected = meshwright.run(model, **options)
    for name, value in meshwright.processes(2).run(model, **options).outputs.items():
        np.testing.assert_array_equal(value, expected[name])


@pytest.mark.parametrize(
    ("family", "dtype", "form"),
    [("gpt_oss", "f32", "gather"), ("deepseek_v3", "bf16", "all-to-all")],
)
def test_gradients_are_right_on_simulated_cuda(simulated, tmp_path, family, dtype, form):
    model = tiny_model(tmp_path / "model", family, num_hidden_layers=2)
    options = {"batch": 2, "length": 20, "mesh": "ep=2", "experts": form, "token_block": 16}
    simulated().check(model, target="cuda", grad=True, dtype=dtype, **options)


@pytest.mark.parametrize(
    ("heads", "keys", "values", "grad"), [(2, 192, 128, True), (16, 576, 512, False)]
)
def test_tensor_cores_take_the_heads_of_latent_attention(
    simulated, tmp_path, heads, keys, values, grad
):
    queries = 40 if grad else 1
    program = f"""
        !q = tensor<1x{queries}x{heads}x{keys}xbf16>
        !k = tensor<1x40x1x{keys}xbf16>
        !v = tensor<1x40x1x{values}xbf16>
        !o = tensor<1x{queries}x{heads}x{values}xbf16>
        func.func @main(%q: !q, %k: !k, %v: !v) -> (tensor<f32>, !o) {{
          %o = mw.attention %q, %k, %v causal : !q, !k, !v -> !o
          %loss = mw.einsum "blhd,blhd->" %o, %o : !o, !o -> tensor<f32>
          return %loss, %o : tensor<f32>, !o
        }}"""
    gpu = simulated()
    gpu.check(program, target="cuda", grad=grad)
    gpu.compile(program, target="cuda", grad=grad, emit_source=tmp_path / "source")
    assert any("mma.sync" in each.read_text() for each in (tmp_path / "source").glob("*.ptx"))


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
@pytest.mark.parametrize("family", ["gpt_oss", "deepseek_v3"])
def test_narrow_types_pass_the_check(meshwright, tmp_path, family, dtype):
    model = tiny_model(tmp_path / "model", family)
    meshwright.check(model, grad=True, batch=2, length=40, dtype=dtype, mesh="ep=2,sp=2")


@pytest.mark.parametrize(
    ("family", "mesh"),
    list(
        zip(EXPERT_FAMILIES, ["ep=2", "ep=4,tp=2", "dp=1", "ep=2,sp=3", "ep=2,tp=2"], strict=True)
    ),
)
def test_tokens_are_those_of_a_whole_pass(meshwright, tmp_path, family, mesh):
    model, inputs = tiny_model(tmp_path / "model", family), left_padded([11, 2, 7])
    options = {"mesh": mesh, "prefill_chunk": 4, "ignore_end_tokens": True}
    expect_greedy(meshwright, model, inputs, generate(meshwright, model, inputs, 9, **options)[0])


@pytest.mark.parametrize("family", EXPERT_FAMILIES)
def test_training_writes_the_hubs_tensors_and_resumes(meshwright, tmp_path, family):
    config = tiny_config(family)
    weights = tiny_weights(config)
    model = write_folder(tmp_path / "model", config, weights)
    options = {"inputs": {"input_ids": random_tokens(8, 40)}, "batch": 4, "lr": 1e-3}
    whole = train(meshwright, model, steps=3, **options)
    half = train(meshwright, model, steps=1, mesh="ep=2", **options)
    assert half.weights.keys() == weights.keys()
    for name, weight in weights.items():
        moved = np.abs(half.weights[name] - weight).max()
        assert moved == 0 if name.endswith("correction_bias") else moved < 1.1e-3, name
    rest = train(meshwright, model, steps=3, mesh="ep=3", o=half.folder, resume=True, **options)
    np.testing.assert_allclose(rest["loss"][-2:], whole["loss"][-2:], rtol=1e-5)


def test_the_balancing_loss_is_that_of_the_whole_batch(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model", "mixtral")
    options = {"inputs": {"input_ids": random_tokens(8, 12)}, "batch": 4, "steps": 3, "lr": 1e-2}
    plain = train(meshwright, model, **options)
    whole = train(meshwright, model, router_loss=0.5, **options)
    assert whole["loss"][0] > plain["loss"][0] + 0.5
    for parts in ({"mesh": "dp=2,ep=2"}, {"mesh": "sp=2", "accumulate": 2}):
        other = train(meshwright, model, router_loss=0.5, **options, **parts)
        np.testing.assert_allclose(other["loss"], whole["loss"], rtol=1e-5)
        assert other["expert_imbalance"] == whole["expert_imbalance"]


@pytest.mark.peers
@pytest.mark.parametrize("family", ["mixtral", "qwen3_moe", "granitemoe", "gpt_oss"])
def test_the_balancing_loss_is_that_of_transformers(meshwright, tmp_path, family):
    import torch
    from transformers import AutoModelForCausalLM

    folder = tiny_model(
        tmp_path / "model", family, output_router_logits=True, router_aux_loss_coef=0.5
    )
    model, ids = AutoModelForCausalLM.from_pretrained(folder), random_tokens(4, 12)
    loss = model(torch.from_numpy(ids), labels=torch.from_numpy(ids), use_cache=False).loss
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    done = train(meshwright, folder, inputs={"input_ids": ids}, batch=4, steps=1, mesh="ep=2")
    assert done["loss"] == pytest.approx([loss.item()], rel=1e-5)
    assert done["gradient_norm"] == pytest.approx([norm.item()], rel=1e-4)


def test_the_log_gives_the_imbalance(meshwright, tmp_path):
    model = skewed(tmp_path / "model", [1])
    done = train(meshwright, model, inputs={"input_ids": random_tokens(2, 9)}, steps=1, mesh="ep=2")
    assert done["expert_imbalance"] == [4]


def test_padding_takes_no_part_in_routing_statistics(meshwright, tmp_path):
    model, ids = tiny_model(tmp_path / "model", "mixtral"), random_tokens(2, 9)
    padded = {"input_ids": np.pad(ids, [(0, 0), (0, 20)])}
    padded["attention_mask"] = np.pad(np.ones_like(ids), [(0, 0), (0, 20)])
    short, long = (
        train(meshwright, model, inputs=inputs, steps=1, router_loss=1, mesh="ep=3")
        for inputs in ({"input_ids": ids}, padded)
    )
    np.testing.assert_allclose(long["loss"], short["loss"], rtol=1e-5)
    assert long["expert_imbalance"] == short["expert_imbalance"]


@pytest.mark.parametrize(
    ("config", "parameters"),
    [
        (QWEN_3_30B_A3B, 30_532_122_624),
        (GPT_OSS_20B, 20_914_757_184),
        (DEEPSEEK_V3, 671_026_404_352),
    ],
)
def test_published_models_are_counted_and_checked(meshwright, tmp_path, config, parameters):
    model = write_folder(tmp_path / "model", config)
    assert meshwright.explain(model)["parameters"] == parameters
    meshwright.check(model, grad=True, shrink=True, mesh="ep=2,sp=2")


@pytest.mark.parametrize("devices", [1, 8])
def test_only_the_chosen_experts_arithmetic_is_done(meshwright, tmp_path, devices):
    model = write_folder(tmp_path, QWEN_3_30B_A3B)
    report = meshwright.explain(model, batch=devices, length=2048, mesh=f"ep={devices}")
    assert 0.7 < report["flops_per_device"] / (2 * 3.3e9 * 2048) < 1.3


def test_decoding_reads_only_the_chosen_experts(meshwright, tmp_path):
    report = meshwright.explain(write_folder(tmp_path, QWEN_3_30B_A3B), mode="decode", length=128)
    assert report["memory_traffic_bytes_per_device"] < 1.1 * 2 * 3.3e9


@pytest.mark.parametrize("mesh", ["tp=8", "ep=8", "ep=4,tp=2"])
def test_a_latent_cache_is_held_once(meshwright, tmp_path, mesh):
    model = write_folder(tmp_path, DEEPSEEK_V3)
    report = meshwright.explain(model, mode="decode", batch=2, length=4096, mesh=mesh)
    assert 8 * report["memory"]["kv_cache"] == 2 * 4096 * 61 * 576 * 2


def test_a_ring_sends_the_latent_where_that_is_faster(meshwright, tmp_path):
    model = write_folder(tmp_path / "big", DEEPSEEK_V3 | {"num_hidden_layers": 1})
    options = {"mesh": "sp=16", "attention": "ring", "machine": "h100"}
    keys_and_values = 15 * 512 * 128 * (192 + 128) * 2
    sent = meshwright.explain(model, length=8192, **options)["sent_bytes_per_device"]
    assert sent < keys_and_values / 20
    tiny = tiny_model(tmp_path / "tiny", "deepseek_v3")
    meshwright.check(tiny, grad=True, length=43, **options | {"mesh": "sp=3"})


def test_experts_are_blocked_to_fit_a_budget(meshwright, tmp_path):
    model = write_folder(tmp_path, QWEN_3_30B_A3B)
    options = {"grad": True, "batch": 8, "length": "32k", "mesh": "ep=8", "machine": "h100"}
    free = meshwright.explain(model, **options)["peak_bytes_per_device"]
    tight = meshwright.explain(model, memory="40GiB", **options)["peak_bytes_per_device"]
    assert tight <= 40 * 2**30 < free


def test_the_planner_searches_the_experts_axis(meshwright, tmp_path):
    model = write_folder(tmp_path, QWEN_3_30B_A3B)
    found = meshwright.plan(model, devices=16, machine="h100", mode="decode", batch=64, length=1024)
    assert any(re.search(r"ep=(?!1\b)", plan["flags"][1]) for plan in found["candidates"])


def test_the_page_says_how_rows_reach_their_experts(meshwright, tmp_path):
    model, page = tiny_model(tmp_path / "model", "mixtral"), tmp_path / "page.html"
    meshwright("explain", model, mesh="ep=2", batch=2, experts="all-to-all", html=page)
    assert re.search("<h2>Experts.*balanced routing.*all-to-all", page.read_text(), re.S)


def test_a_missing_expert_is_named(meshwright, tmp_path):
    config = tiny_config("mixtral")
    weights = tiny_weights(config)
    del weights[name := "model.layers.1.block_sparse_moe.experts.3.w2.weight"]
    model = write_folder(tmp_path / "model", config, weights)
    meshwright.fails("run", model, inputs={"input_ids": random_tokens(1, 4)}, match=re.escape(name))


@pytest.mark.parametrize("family", EXPERT_FAMILIES)
def test_choosing_more_experts_than_exist_is_refused(meshwright, tmp_path, family):
    model = write_folder(tmp_path, tiny_config(family, num_experts_per_tok=13))
    meshwright.fails("explain", model, match=r"num_experts_per_tok.*13.*only \d+ experts")
