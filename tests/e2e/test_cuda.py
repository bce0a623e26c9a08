"""`--target cuda`, executed by the simulator. Skipped if the build found no CUDA toolkit."""

import importlib.metadata
import json
import subprocess

import numpy as np
import pytest
from attention_programs import attention
from command import MPIRUN, ROOT, SIMULATE, read_tensors
from tiny_models import random_tokens

pytestmark = pytest.mark.usefixtures("cuda_toolkit")

RING = attention((1, 40, 2, 16), (1, 40, 1, 16), "causal")


@pytest.fixture
def gpu(meshwright):
    return meshwright.under(SIMULATE)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_gradients_pass_the_check(gpu, model, dtype):
    options = {"mesh": "tp=2,sp=2", "attention": "ring", "batch": 1, "length": 22}
    assert gpu.check(model, target="cuda", grad=True, dtype=dtype, **options)["passed"]


def test_one_gpu_many_gpus_and_many_processes_give_the_same_bits(meshwright, gpu):
    options = {"mesh": "sp=4", "attention": "split-kv", "collectives": "ordered"}
    executable = meshwright.compile(RING, target="cuda", **options)
    first = gpu.run(executable)
    assert first.stats["simulated"]
    for key in "peak_bytes_per_device", "sent_bytes_per_device":
        assert first.stats[key] == meshwright.explain(executable)[key]
    for launcher in ["--gpus", 1], [MPIRUN, "-n", 2]:
        other = meshwright.runtime.under(SIMULATE, *launcher).run(executable)
        np.testing.assert_equal(other.outputs, first.outputs)


@pytest.mark.parametrize(
    ("transport", "gpus"), [("native", "1"), ("native", "64"), ("ordered", "64"), ("messages", "1")]
)
def test_the_collectives_of_every_communicator_pass(
    meshwright, programs, monkeypatch, transport, gpus
):
    monkeypatch.setenv("MESHWRIGHT_TEST_TRANSPORT", transport)
    monkeypatch.setenv("MESHWRIGHT_TEST_EXECUTABLE", str(meshwright.compile(RING, target="cuda")))
    suite = [programs.parent / "tests" / "test-runtime", "--gtest_filter=Communicator*"]
    subprocess.run([SIMULATE, "--gpus", gpus, *suite], check=True)


def test_decoding_replays_a_graph(meshwright, gpu, model, monkeypatch):
    monkeypatch.setenv("SIMULATED_VERBOSE", "1")
    options = {"inputs": {"input_ids": random_tokens(1, 7)}, "max_new_tokens": 6, "mesh": "sp=2"}
    wanted, got = meshwright.path(), meshwright.path()
    meshwright("generate", model, outputs=wanted, **options)
    assert (
        "a graph is launched"
        in gpu("generate", model, outputs=got, target="cuda", **options).stderr
    )
    np.testing.assert_equal(read_tensors(got), read_tensors(wanted))


def test_a_trace_has_each_devices_kernels(gpu):
    trace = gpu.path(".json")
    gpu.run(RING, target="cuda", mesh="sp=4", attention="split-kv", trace=trace)
    events = json.loads(trace.read_text())["traceEvents"]
    assert len({each["pid"] for each in events if "attention" in str(each.get("args"))}) == 4


def test_what_is_missing_is_named(meshwright):
    executable = meshwright.compile(RING, target="cuda", arch="sm_90")
    meshwright.under(SIMULATE).fails("run", executable, match="sm_90 cannot run on .* sm_80")
    meshwright.under(SIMULATE, "--gpus", 0).fails(
        "run", executable, status=1, match="no CUDA-capable"
    )
    meshwright.fails(
        "compile", RING, o=executable, target="cuda", arch="sm_75", match="sm_80 or later"
    )


@pytest.mark.peers
def test_fragments_lie_as_cute_says(tmp_path):
    headers = importlib.metadata.distribution("nvidia-cutlass").locate_file(
        "cutlass_library/source/include"
    )
    source = ROOT / "tests" / "cuda-simulator" / "CompareWithCute.cu"
    subprocess.run(["nvcc", "-std=c++17", f"-I{headers}", source, "-o", tmp_path / "a"], check=True)
    assert subprocess.check_output(tmp_path / "a", text=True) == "0\n"
