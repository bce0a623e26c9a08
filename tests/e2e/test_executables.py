"""`compile`, `meshwright-run`, the runtime library, traces, and the cache of compiled programs."""

import json
import platform
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from command import EXAMPLES, LAYERS, RING
from tiny_models import random_tokens

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 CPU")


@pytest.mark.parametrize("mode", ["forward", "grad"])
def test_an_executable_gives_the_bits_of_run(meshwright, model, mode):
    inputs = {"input_ids": random_tokens(2, 24)}
    options = {"mesh": "tp=2,sp=2", "mode": mode, "inputs": inputs}
    direct = meshwright.run(model, **options)
    executable = meshwright.compile(model, **options)
    for program in meshwright, meshwright.runtime:
        loaded = program.run(executable, weights=model, inputs=inputs)
        np.testing.assert_equal(loaded.outputs, direct.outputs)
        for key in "peak_bytes_per_device", "sent_bytes_per_device", "collectives":
            assert loaded.stats[key] == direct.stats[key]


@pytest.mark.parametrize("mode", ["forward", "grad", "train", "prefill", "decode"])
def test_explain_reads_an_executable_of_any_mode(meshwright, model, mode):
    options = {"mesh": "tp=2", "mode": mode, "batch": 2, "length": 16}
    executable = meshwright.compile(model, **options)
    assert meshwright.explain(executable) == meshwright.explain(model, **options)


def test_the_same_input_gives_the_same_bytes(meshwright):
    first, second = (meshwright.compile(RING, mesh="sp=4", threads=n) for n in (1, 8))
    assert first.read_bytes() == second.read_bytes()


def test_the_runtime_needs_neither_llvm_nor_mpi(meshwright):
    libraries = subprocess.check_output(["ldd", meshwright.runtime.program], text=True)
    assert "libc.so" in libraries
    assert not any(name in libraries for name in ("LLVM", "MLIR", "mpi", "cuda"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-100], "is truncated"),
        (lambda data: data[:20], "is truncated"),
        (lambda data: b"", "is not an executable|is truncated|is empty"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "has been altered"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "has been altered"),
        (lambda data: data + b"x", "has been altered"),
        (lambda data: data[:8] + struct.pack("<I", 99) + data[12:], "has format 99"),
        (lambda data: b"func.func" + data, "is not an executable"),
    ],
)
def test_a_damaged_executable_is_refused(meshwright, change, cause):
    executable = meshwright.compile(LAYERS)
    executable.write_bytes(change(executable.read_bytes()))
    meshwright.runtime.fails("run", executable, match=cause)
    meshwright.fails("explain", executable, match=cause)


@on_x86
def test_code_for_a_missing_feature_is_refused(meshwright):
    lacking = "x86-64-v4" if " xop " in Path("/proc/cpuinfo").read_text() else "bdver2"
    executable = meshwright.compile(LAYERS, arch=lacking)
    meshwright.runtime.fails("run", executable, match=f"'{lacking}' needs .*which this CPU lacks")


def test_flags_cannot_change_an_executable(meshwright):
    meshwright.fails("run", meshwright.compile(LAYERS), mesh="tp=2", match="--mesh cannot change")


@on_x86
def test_an_executable_of_format_1_still_runs(meshwright):
    """Its files are never made again: they stand for what users have stored."""
    folder = Path(__file__).parent / "executable-format-1"
    inputs = folder / "inputs.safetensors"
    ran = meshwright.runtime.run(folder / "program.mwx", inputs=inputs)
    now = meshwright.run(folder / "program.mlir", inputs=inputs)
    np.testing.assert_allclose(ran["result0"], now["result0"], atol=1e-5)
    assert meshwright.explain(folder / "program.mwx")["attention"][0]["form"] == "ring"


def test_64_devices_run_in_one_process(meshwright, model):
    report = meshwright.check(model, mesh="dp=2,fsdp=2,tp=2,sp=8", batch=4, length=32)
    assert report["passed"] and report["devices"] == 64


def test_a_trace_shows_each_device_computing_while_its_ring_turns(meshwright):
    trace = meshwright.path(".json")
    meshwright.run(RING, mesh="sp=4", attention="ring", trace=trace)
    events = json.loads(trace.read_text())["traceEvents"]
    assert {e["args"]["name"] for e in events if e["ph"] == "M"} == {
        f"device {n}" for n in range(4)
    }
    for device in range(1, 5):
        own = [e for e in events if e["pid"] == device and e["ph"] != "M"]
        begin, end = (next(e["ts"] for e in own if e["ph"] == phase) for phase in "be")
        kernels = [e for e in own if e["cat"] == "kernel" and begin <= e["ts"] < end]
        assert any("attention" in e["args"]["kernel"] for e in kernels)


def test_the_example_embeds_the_installed_runtime(meshwright, programs, model, tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "embed"
    for words in (
        ["--install", programs.parent, "--prefix", prefix, "--component", "runtime"],
        [
            "-S",
            EXAMPLES / "embed",
            "-B",
            build,
            f"-DCMAKE_PREFIX_PATH={prefix}",
            "-GNinja",
        ],
        ["--build", build],
    ):
        subprocess.run(["cmake", *words], check=True, capture_output=True)
    executable = meshwright.compile(model, mesh="tp=2", length=3)
    command = [build / "next-token", executable, model]
    logits = meshwright.run(model, inputs={"input_ids": np.array([[5, 9, 2]])})["logits"]
    assert int(subprocess.check_output([*command, "5", "9", "2"])) == logits[0, -1].argmax()
    for tokens, cause in (["5", "9"], "24 bytes, but 16"), (["5", "9", "-1"], "holds -1"):
        assert cause in subprocess.run([*command, *tokens], capture_output=True, text=True).stderr


def entries(cache):
    return set(cache.glob("*.mwx"))


def test_the_cache_serves_a_second_run(meshwright, own_cache, monkeypatch):
    first = meshwright.run(RING, mesh="sp=2")
    # Linking needs a temporary folder, so only a hit can now succeed.
    monkeypatch.setenv("TMPDIR", str(own_cache / "missing"))
    second = meshwright.run(RING, mesh="sp=2")
    np.testing.assert_equal(second.outputs, first.outputs)
    assert second.stats["collectives"] == first.stats["collectives"]
    meshwright.fails("run", RING, mesh="sp=2", no_cache=True, status=1, match="TMPDIR")


def test_whatever_changes_the_code_changes_the_key(meshwright, own_cache, tmp_path):
    rules, program = tmp_path / "rules.json", tmp_path / "program.mlir"
    program.write_text(RING.read_text())
    runs = [{}, {"mesh": "sp=4"}, {"attention": "all-gather"}, {"block": 16}, {"dtype": "f64"}]
    for options in runs:
        meshwright.run(program, **{"mesh": "sp=2"} | options)
    for name in "length", "heads":
        rules.write_text(json.dumps({"logical_axis_rules": [[name, "sp"]]}))
        meshwright.run(program, mesh="sp=2", rules=rules)
    program.write_text("\n" + RING.read_text())
    meshwright.run(program, mesh="sp=2")
    assert len(entries(own_cache)) == len(runs) + 3


def test_the_cache_survives_races_and_damage(meshwright, own_cache):
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: meshwright.run(LAYERS), range(4)))
    (entry,) = entries(own_cache)
    entry.write_bytes(entry.read_bytes()[:-9])
    for run in *runs, meshwright.run(LAYERS):
        np.testing.assert_equal(run.outputs, runs[0].outputs)


def test_the_cache_is_bounded_and_can_be_turned_off(meshwright, own_cache, monkeypatch):
    foreign = own_cache / "mine.mwx"
    foreign.write_bytes(bytes(1 << 20))
    meshwright.run(LAYERS)
    (oldest,) = entries(own_cache) - {foreign}
    monkeypatch.setenv("MESHWRIGHT_CACHE_SIZE", str(oldest.stat().st_size * 3 // 2))
    meshwright.run(LAYERS, token_block="none")
    kept = entries(own_cache)
    assert len(kept) == 2 and foreign in kept and oldest not in kept
    monkeypatch.setenv("MESHWRIGHT_CACHE", "off")
    meshwright.run(LAYERS)
    assert entries(own_cache) == kept
