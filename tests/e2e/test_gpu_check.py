"""`scripts/gpu-check` at its small size, on the simulator."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from command import ROOT, SIMULATE, TIMEOUT_SECONDS

pytestmark = pytest.mark.usefixtures("cuda_toolkit")
SCRIPT = ROOT / "scripts" / "gpu-check"
TRAINING = "tiny-train-2x12-bf16-fsdp=2"
ATTENTION = "attention-grad-1x40x40-2x16-bf16"

# Stands in for NVIDIA's tools, which need a GPU: notes its options, and runs the program.
TOOL = """#!/bin/sh
echo "$@" >> "$0.calls"
case "$*" in $HANGS_ON) exec sleep 600 ;; $FAILS_ON) echo "1 hazard"; exit 1 ;; esac
while [ "${1##*/}" != meshwright-run ]; do shift; done
exec "$@"
"""


def run(folder, *words, arch="sm_80", **environment):
    """Gives the exit status, and each stage's steps."""
    results = folder.parent / "results"
    shutil.rmtree(results, ignore_errors=True)
    command = [sys.executable, "-E", folder / "run.py", *words, "--results", results]
    done = subprocess.run(
        [SIMULATE, "--gpus", "1", "--arch", arch, *command],
        cwd=folder.parent,
        env=os.environ | {"PATH": f"{folder.parent / 'tools'}:{os.environ['PATH']}"} | environment,
        timeout=TIMEOUT_SECONDS,
    )
    records = {path.stem: json.loads(path.read_text()) for path in results.glob("*.json")}
    return done.returncode, {name: each.get("steps", each) for name, each in records.items()}


def statuses(steps):
    return {name: step["status"] for name, step in steps.items()}


@pytest.fixture
def packed(programs, tmp_path):
    """A folder that was packed elsewhere and then moved."""
    subprocess.run(
        [SCRIPT, "pack", tmp_path / "origin", "--arch", "sm_80", "--size", "small"],
        env=os.environ | {"MESHWRIGHT_BIN": str(programs)},
        check=True,
    )
    (tmp_path / "tools").mkdir()
    for name in "compute-sanitizer", "ncu":
        (tmp_path / "tools" / name).write_text(TOOL)
        (tmp_path / "tools" / name).chmod(0o755)
    return (tmp_path / "origin").rename(tmp_path / "packed")


def test_all_stages_run_from_the_packed_folder_and_survive_faults(meshwright, packed):
    status, results = run(packed)
    assert status == 0
    table, trace = results.pop("tilings"), results.pop("trace")
    assert statuses(results.pop("instructions")) == {"wgmma, TMA and mbarriers": "skipped"}
    assert len(results) == 6
    for stage, steps in results.items():
        assert steps, stage
        for name, step in steps.items():
            may_lack = name.split()[-1] in ("pytorch", "flash", "cudnn", "transformers")
            may_lack |= name.endswith("nccl") and not shutil.which("mpirun")
            assert step["status"] == "passed" or (may_lack and step["status"] == "skipped"), name
    assert "--tool racecheck" in (packed.parent / "tools" / "compute-sanitizer.calls").read_text()
    assert any("attention_grad" in str(event) for event in trace["traceEvents"])
    assert len(results["sweep"]["forward-16"]["trials"]) == 3
    check_that_the_best_goes_into_the_table(meshwright, packed.parent / "results", table)

    # One executable is broken, one is for another program, one tool hangs and one finds a fault.
    executables = packed / "executables"
    (executables / "tiny-decode-1x32-bf16.mwx").write_bytes(b"broken")
    source = meshwright.path(".mlir")
    source.write_text(wrong_attention())
    meshwright("compile", source, grad=True, o=executables / f"{ATTENTION}.mwx")
    words = ["sanitizers", "timed-shapes", "--only", "cpu|train", "--timeout", "10"]
    status, results = run(packed, *words, HANGS_ON="*memcheck*", FAILS_ON="*racecheck*")
    assert status == 1
    assert statuses(results["sanitizers"]) == {
        f"{TRAINING} memcheck": "timed out",
        f"{TRAINING} racecheck": "failed",
    }
    assert "1 hazard" in results["sanitizers"][f"{TRAINING} racecheck"]["reason"]
    assert set(statuses(results["timed-shapes"]).values()) == {"failed"}
    assert "is allowed" in results["timed-shapes"][f"{ATTENTION} cpu"]["reason"]


def replay(fixture, folder):
    """The digests that the interpreter gives for a fixture's PTX."""
    (ptx := folder / "fixture.ptx").write_text(fixture["ptx"])
    simulate = [SIMULATE, "--arch", "sm_90"]
    command = [*simulate, sys.executable, "-m", "bench.gpu.instructions", ptx]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "e2e").glob("ptx-fixtures/*.json")))
def test_the_interpreter_does_what_gpus_were_seen_to_do(tmp_path, path):
    fixture = json.loads(path.read_text())
    assert replay(fixture, tmp_path) == fixture["digests"]


@pytest.mark.long
def test_on_sm_90_the_sweep_has_hoppers_tilings_and_instructions_are_recorded(programs, tmp_path):
    pack = [SCRIPT, "pack", tmp_path / "packed", "--arch", "sm_90", "--size", "small"]
    subprocess.run(pack, env=os.environ | {"MESHWRIGHT_BIN": str(programs)}, check=True)
    status, results = run(tmp_path / "packed", "instructions", "sweep", arch="sm_90")
    assert status == 0
    assert results["tilings"]["hopper-forward"][0]["keys"] == 32
    fixture = results["instruction-fixture"]
    # No two probes may be blind to what sets them apart.
    assert len(set(fixture["digests"].values())) == len(fixture["digests"]) == 21

    record = tmp_path / "results" / "instruction-fixture.json"
    record.write_text(json.dumps(fixture | {"gpu": "Real GPU"}))
    (tmp_path / "results" / "sweep.json").unlink()
    subprocess.run([SCRIPT, "adopt", record.parent, "--fixtures", tmp_path / "kept"], check=True)
    kept = json.loads((tmp_path / "kept" / "real-gpu.json").read_text())
    assert replay(kept, tmp_path) == fixture["digests"]


def wrong_attention():
    """The small suite's attention, without its causal mask."""
    return """
        !q = tensor<1x40x2x16xbf16>
        !k = tensor<1x40x1x16xbf16>
        func.func @main(%q: !q {mw.name = "q"}, %k: !k {mw.name = "k"}, %v: !k {mw.name = "v"},
                        %g: !q {mw.name = "g"}) -> (tensor<bf16> {mw.name = "sum"}) {
          %o = mw.attention %q, %k, %v : !q, !k, !k -> !q
          %product = arith.mulf %o, %g : !q
          %sum = mw.reduce sum %product [0, 1, 2, 3] : !q -> tensor<bf16>
          return %sum : tensor<bf16>
        }"""


def check_that_the_best_goes_into_the_table(meshwright, results, measured):
    tables = shutil.copytree(ROOT / "codegen" / "cuda" / "tilings", meshwright.path())
    before = json.loads((tables / "sm_80.json").read_text())
    adopt = [SCRIPT, "adopt", results, "--tables", tables]
    assert "simulator" in subprocess.run(adopt, capture_output=True, text=True).stderr
    assert json.loads((tables / "sm_80.json").read_text()) == before

    record = results / "sweep.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"gpu": "a real one"}))
    subprocess.run(adopt, check=True)
    after = json.loads((tables / "sm_80.json").read_text())
    assert after == before | {"forward": measured["forward"] + before["forward"]}
    meshwright.explain(
        wrong_attention(), target="cuda", arch="sm_80", tilings=tables / "sm_80.json"
    )


def test_errors_are_seen_whether_spread_or_alone(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from bench.gpu.tensors import relative_error

    expected = np.full(10_000, 0.01, "f4")
    expected[0] = 1
    alone, spread = expected.copy(), expected + np.float32(0.001)
    alone[7] += 0.5
    assert relative_error(expected, expected) == 0
    assert relative_error(alone, expected) == pytest.approx(0.5)
    assert relative_error(spread, expected) == pytest.approx(0.1 / 2**0.5, rel=1e-3)
    alone[7] = np.nan
    assert relative_error(alone, expected) == relative_error(expected, alone) == np.inf
