"""The kernels for sm_90a: their machine code, and their results as the simulator runs their PTX."""

import shutil
import subprocess

import numpy as np
import pytest
from attention_programs import attention, with_sum
from configs import LLAMA_3_8B, QWEN_3_30B_A3B
from sass import disassemble
from tiny_models import random_tokens, tiny_model, write_folder

pytestmark = pytest.mark.usefixtures("cuda_toolkit")
CAUSAL = attention((1, 400, 1, 64), (1, 400, 1, 64), "causal", "bf16")
FELL_BACK = "differ between wgmma and mma.sync"


@pytest.fixture
def h100(simulated):
    return simulated("--arch", "sm_90")


def hopper_kernels(meshwright, model, **options):
    """The machine code of a program's own kernels for sm_90a. None may spill or be serialised."""
    source = meshwright.path()
    meshwright.compile(model, target="cuda", arch="sm_90", emit_source=source, **options)
    log = (source / "sm_90a" / "ptxas.log").read_text()
    for complaint in "serialized", "setmaxnreg", "injected", "Performance Loss":
        assert complaint not in log
    code = disassemble(source / "sm_90a" / "kernels.cubin")
    kernels = {
        symbol: each for symbol, each in code.items() if "_hopper" in symbol and "kernel" in symbol
    }
    for symbol, each in kernels.items():
        assert each.main_loop["HGMMA"] > 0 == each.whole["HMMA"], symbol
        assert each.whole["STL"] == each.whole["LDL"] == 0, f"{symbol} uses local memory"
        if "attention" in symbol:
            assert each.whole["UTMALDG"] > 0 < each.whole["USETMAXREG"], symbol
    return kernels


@pytest.mark.parametrize(
    ("size", "clauses"),
    [(64, "causal"), (192, "causal"), (256, "causal"), (128, "softcap 30.0 causal")],
)
def test_each_size_of_head_runs_on_wgmma_without_spills(meshwright, size, clauses):
    kernels = hopper_kernels(meshwright, with_sum(8192, 8192, size, clauses), grad=True)
    assert len(kernels) == (3 if size <= 128 else 4)


@pytest.mark.long
def test_a_ring_of_a_large_model_runs_on_wgmma_without_spills(meshwright):
    model = write_folder(meshwright.path(), LLAMA_3_8B)
    kernels = hopper_kernels(meshwright, model, mode="train", mesh="sp=8", batch=1, length="1M")
    forward = [code for symbol, code in kernels.items() if symbol.endswith("outputs")]
    assert forward
    # Two products of 64 x 128 x 128, in steps of 16 terms.
    assert all(any(loop["HGMMA"] == 16 for loop in code.loops) for code in forward)


def test_the_experts_of_a_large_model_run_on_wgmma_without_spills(meshwright):
    model = write_folder(meshwright.path(), QWEN_3_30B_A3B)
    kernels = hopper_kernels(meshwright, model, grad=True, batch=1, length="8k")
    assert sum("attention" not in symbol for symbol in kernels) >= 3


def symbols_run(h100, model, **options):
    """Runs a check, and gives the kernels for sm_90a that it had."""
    source = h100.path()
    h100.compile(model, target="cuda", source_only=True, emit_source=source, **options)
    assert FELL_BACK not in h100("check", model, target="cuda", **options).stderr
    return (source / "sm_90a" / "kernels.cu").read_text()


@pytest.mark.long
def test_a_ring_with_sinks_a_window_and_packed_documents_is_right(h100, tmp_path):
    model = tiny_model(
        tmp_path / "model", "gpt_oss", head_dim=64, sliding_window=150, max_position_embeddings=512
    )
    positions = np.concatenate([np.arange(count) for count in (200, 17, 167)])[None]
    inputs = {"input_ids": random_tokens(1, 384), "position_ids": positions}
    options = {"grad": True, "dtype": "bf16", "mesh": "sp=2", "attention": "ring", "inputs": inputs}
    assert "kResumes = true" in symbols_run(h100, model, **options)


def test_experts_and_their_gradients_are_right(h100, tmp_path):
    model = tiny_model(
        tmp_path / "model",
        "mixtral",
        hidden_size=136,
        intermediate_size=72,
        head_dim=8,
        num_hidden_layers=1,
    )
    source = symbols_run(h100, model, grad=True, dtype="f16", batch=4, length=60)
    for kind in "kGroupsRows = true", "kGroupsRows = false", "kRightAlongTerms = true":
        assert kind in source


def test_other_gpus_and_users_who_ask_get_the_portable_kernels(simulated, h100, monkeypatch):
    model = attention((1, 256, 1, 128), (1, 320, 1, 128), "causal", "bf16")
    executable = h100.compile(model, target="cuda", arch="sm_90a")
    usual, later = h100.run(executable), simulated("--arch", "sm_100").run(executable)
    monkeypatch.setenv("MESHWRIGHT_HOPPER_KERNELS", "0")
    asked = h100.run(executable)
    # The two kinds of kernel skip tiles of different sizes.
    assert (
        later.stats["flops_per_device"]
        == asked.stats["flops_per_device"]
        != usual.stats["flops_per_device"]
    )
    np.testing.assert_array_equal(later["result0"], asked["result0"])
    np.testing.assert_allclose(usual["result0"], asked["result0"], atol=2**-6)


def test_tables_choose_between_the_two_kinds_of_kernel(meshwright):
    def source_with(table):
        folder, file = meshwright.path(), meshwright.save_json(table)
        options = {"target": "cuda", "tilings": file, "source_only": True, "emit_source": folder}
        meshwright.compile(CAUSAL, arch="sm_90", **options)
        return folder / "sm_90a" / "kernels.cu", file

    source, file = source_with({"hopper-forward": [{"head": 64, "keys": 32, "stages": 5}]})
    assert "HopperKernel::Outputs, 32, 5>" in source.read_text()
    meshwright.fails(
        "explain", CAUSAL, target="cuda", arch="sm_80", tilings=file, match="only for sm_90"
    )
    portable = {"head": 64, "rows": 64, "keys": 32, "warps": 2, "stages": 3, "blocks": 1}
    assert not source_with({"forward": [portable]})[0].exists()


@pytest.fixture
def planting(h100, monkeypatch):
    """Gives an executable in which some text of a header for sm_90a is replaced."""
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    monkeypatch.syspath_prepend(h100.launcher[0].parents[1])
    from bench.gpu.executable import ExecutableFile

    def plant(header, text, replacement):
        folder, path = h100.path(), h100.compile(CAUSAL, target="cuda", source_only=True)
        h100.compile(CAUSAL, target="cuda", source_only=True, emit_source=folder)
        source = (file := folder / "sm_90a" / header).read_text()
        assert source.count(text) == 1
        file.write_text(source.replace(text, replacement))
        images = []
        for arch, place in ("sm_90", folder), ("sm_90a", folder / "sm_90a"):
            nvcc = ["nvcc", f"-arch={arch}", "--std=c++17", "-w", "--ptx", "kernels.cu"]
            subprocess.run(nvcc, cwd=place, check=True)
            images.append((b"\x7fELF", (place / "kernels.ptx").read_text()))
        ExecutableFile(path).write_with_code(path, images)
        return path

    return plant


def test_a_wrong_stride_in_a_descriptor_fails_the_probe_and_the_results_stay_right(
    meshwright, h100, planting
):
    done = h100.run(
        planting("Warpgroup.cuh", "8 * kPanelLineBytes / 16", "4 * kPanelLineBytes / 16")
    )
    assert FELL_BACK in done.stderr
    np.testing.assert_allclose(done["result0"], meshwright.run(CAUSAL)["result0"], atol=2**-6)


@pytest.mark.parametrize(
    ("header", "text", "replacement", "report"),
    [
        ("Channel.cuh", "wait(at.parity ^ 1)", "wait(at.parity)", "a deadlock"),
        (
            "Channel.cuh",
            "wait(at.parity);",
            "wait(at.parity ^ 1);",
            "races with|has not been waited",
        ),
        (
            "HopperAttention.cuh",
            "finishProducts<1>(scores)",
            "finishProducts<2>(scores)",
            "accumulator is read before",
        ),
        (
            "Warpgroup.cuh",
            "pin(left);\n  fenceProducts();",
            "pin(left);",
            "since the last wgmma.fence",
        ),
        (
            "HopperPipeline.cuh",
            "raiseRegistersTo<232>",
            "raiseRegistersTo<240>",
            "waits at setmaxnreg",
        ),
    ],
)
def test_planted_faults_are_reported(h100, planting, header, text, replacement, report):
    h100.fails("run", planting(header, text, replacement), status=70, match=report)


def test_a_missing_proxy_fence_is_reported(h100, planting):
    """The producer stores values itself where some of them are not finite."""
    operands = {name: np.ones((1, 400, 1, 64), np.float32) for name in "qkv"}
    operands["v"][0, -1] = np.inf
    executable = planting("HopperPipeline.cuh", "fenceAsyncProxy();", "")
    h100.fails("run", executable, inputs=operands, status=70, match="fence.proxy.async is missing")


def test_an_instruction_that_is_not_known_is_an_error(h100, planting):
    executable = planting("HopperPtx.cuh", "bar.arrive %0", "pmevent 1; bar.arrive %0")
    h100.fails("run", executable, status=1, match=r"pmevent on line \d+: .* does not know")
