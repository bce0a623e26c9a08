"""Traffic follows a window, and work is even under any packing."""

import re

import numpy as np
import pytest
from attention_programs import attention
from configs import MISTRAL_7B
from tiny_models import tiny_model, write_folder

HALO = 32 * 4096 * 8 * 128 * 2 * 2
"""The keys and values of Mistral-7B's window, in all layers."""


def sent_by(report, cause):
    return sum(each["sent_bytes"] for each in report["collectives"] if cause in each["cause"])


@pytest.mark.parametrize("form", ["auto", "ring", "halo"])
def test_a_window_sends_its_halo(meshwright, tmp_path, form):
    model = write_folder(tmp_path / "model", MISTRAL_7B)
    options = {"length": "1M", "mesh": "sp=16", "attention": form}
    report = meshwright.explain(model, **options)
    assert report["attention"][0]["form"] == form.replace("auto", "halo")
    assert 0.99 * HALO < report["sent_bytes_per_device"] <= HALO
    # It is fetched again, and its gradient goes back in f32.
    assert sent_by(meshwright.explain(model, grad=True, **options), "attention") <= 4 * HALO


def test_each_layer_of_a_mixed_model_follows_its_own_mask(meshwright, tmp_path):
    kinds = {"layer_types": ["sliding_attention", "full_attention"] * 16}
    model = write_folder(tmp_path / "model", MISTRAL_7B | kinds)
    report = meshwright.explain(model, length="1M", mesh="sp=16")
    assert [each["form"] for each in report["attention"]] == ["halo", "ring"]
    # In zigzag order a device has two runs, and each has a halo.
    assert 0 < sent_by(report, "halo attention") <= 2 * HALO / 2
    assert report["sent_bytes_per_device"] == sent_by(report, "attention")


CHUNKS_OF_10 = """causal mask {
    %q = mw.position query
    %k = mw.position key
    %ten = arith.constant 10 : i64
    %own = arith.divsi %q, %ten : i64
    %other = arith.divsi %k, %ten : i64
    %same = arith.cmpi eq, %own, %other : i64
    mw.yield %same : i1
}"""


@pytest.mark.parametrize(
    ("clauses", "keys"),
    [("causal window 5", 4), ("window 5", 8), ("causal window 1", 0), (CHUNKS_OF_10, 8)],
)
def test_any_mask_of_known_reach_gets_a_halo(meshwright, clauses, keys):
    report = meshwright.check(
        attention((1, 96, 1, 4), (1, 96, 1, 4), clauses), mesh="sp=8", attention="ring"
    )
    assert report["sent_bytes_per_device"] == keys * 2 * 4 * 4


def packings():
    yield [19000, 300, 5200, 41, 900, 7327]
    for seed in range(4):
        yield np.int64(300 * np.random.default_rng(seed).pareto(0.8, 1000) + 20)


def documents_of(sizes, length=32768):
    return np.searchsorted(np.cumsum(sizes), np.arange(length), side="right")[None]


@pytest.mark.parametrize("form", ["auto", "ring"])
def test_one_executable_balances_any_packing(meshwright, form):
    shape = 1, 32768, 1, 8
    program = attention(shape, shape, "causal", documents=documents_of([1]))
    sharded, alone = (
        meshwright.compile(program, mesh="sp=8", attention=form),
        meshwright.compile(program),
    )
    tensors = dict(
        zip("qkv", np.random.default_rng(0).standard_normal((3, *shape), np.float32), strict=True)
    )
    for sizes in packings():
        inputs = tensors | {"documents": documents_of(sizes)}
        done, expected = (meshwright.run(each, inputs=inputs) for each in (sharded, alone))
        np.testing.assert_allclose(done["result0"], expected["result0"], atol=1e-5)
        busiest = done.stats["flops_per_device"]
        assert busiest < 1.15 * expected.stats["flops_per_device"] / 8
        report = meshwright.explain(program, inputs=inputs, mesh="sp=8", attention=form)
        assert report["flops_per_device"] == pytest.approx(busiest, rel=0.02)
        assert 1 <= report["attention"][0]["imbalance"] < 1.15


def test_the_balance_is_that_of_a_models_own_inputs(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model")
    positions = np.stack([np.arange(2048), np.arange(2048) % 16])
    inputs = {"input_ids": np.zeros_like(positions), "position_ids": positions}
    by_length, by_rows = (
        meshwright.explain(model, inputs=inputs, mesh=mesh, grad=True)["attention"][0]["imbalance"]
        for mesh in ("sp=2", "dp=2")
    )
    assert by_length < 1.1 and by_rows > 1.7


def test_the_page_and_the_table_of_forms_show_both(meshwright, tmp_path):
    program, page = (
        attention((1, 64, 2, 4), (1, 64, 2, 4), "causal window 5"),
        tmp_path / "page.html",
    )
    table = meshwright("check", program, mesh="sp=4", attention="all").stdout
    for form in "halo", "striped":
        assert re.search(rf"standard .* {form} .*allowed\n +ok", table)
        meshwright("explain", program, mesh="sp=4", attention=form, html=page)
        assert f"{form} over 4 devices" in page.read_text()
