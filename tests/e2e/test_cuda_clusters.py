"""The CUDA runtime under the conditions of real clusters, as the simulator reproduces them."""

import ctypes
import ctypes.util
import importlib.metadata
import re
import struct
import zlib

import numpy as np
import pytest
from command import MPIRUN, ROOT
from gpu_programs import LAYER, simulated_gpus
from tiny_models import random_tokens, tiny_model

# As Slurm's --gpus-per-task=1 does.
ONE_VISIBLE_GPU = ["bash", "-c", 'CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_RANK exec "$@"', "-"]
OWN_HOST_ID = ["bash", "-c", 'NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK exec "$@"', "-"]


@pytest.fixture
def layer(simulated):
    """Compiles LAYER for so many devices."""
    return lambda devices: simulated().compile(LAYER, mesh=f"a={devices}", target="cuda")


def assert_right(meshwright, ran):
    np.testing.assert_allclose(
        ran["result0"], meshwright.run(LAYER, mesh="a=1")["result0"], 1e-4, 1e-4
    )


def mebibytes_for(meshwright, executable):
    """The predicted peak, and what the runtime leaves to the driver."""
    return meshwright.explain(executable)["peak_bytes_per_device"] // 2**20 + 1 + 512


def test_a_process_with_one_visible_gpu_has_all_its_memory(meshwright, simulated, layer):
    executable = layer(2)
    enough = mebibytes_for(meshwright, executable)
    processes = [MPIRUN, "-n", 2, *ONE_VISIBLE_GPU]
    assert_right(meshwright, simulated("--mebibytes", enough, *processes).runtime.run(executable))
    simulated("--mebibytes", enough - 2, *processes).runtime.fails(
        "run", executable, status=1, match="only .* are free for each"
    )


def test_devices_that_share_a_gpu_need_no_room_for_nccl(meshwright, simulated, layer):
    assert_right(meshwright, simulated("--gpus", 1, "--mebibytes", 520).run(layer(4)))


def test_a_process_makes_contexts_only_on_its_own_gpus(meshwright, simulated):
    exclusive = simulated("--exclusive", "--gpus", 4, MPIRUN, "-n", 2)
    assert_right(meshwright, exclusive.run(LAYER, mesh="a=4", target="cuda"))


def test_processes_share_a_gpu_only_if_nccl_takes_them_for_hosts(meshwright, simulated, layer):
    executable, processes = layer(2), ["--gpus", 1, MPIRUN, "-n", 2]
    simulated("--exclusive", *processes).runtime.fails("run", executable, match="only 1 GPUs")
    assert_right(meshwright, simulated(*processes, *OWN_HOST_ID).runtime.run(executable))
    simulated("--exclusive", *processes, *OWN_HOST_ID).runtime.fails(
        "run", executable, status=1, match="GPU 0 is in exclusive mode"
    )


def test_prefill_and_decoding_share_their_communicators(simulated, tmp_path):
    gpu, model = simulated("--verbose"), tiny_model(tmp_path / "model")
    options = {"inputs": {"input_ids": random_tokens(1, 7)}, "max_new_tokens": 3, "mesh": "sp=2"}
    done = gpu("generate", model, outputs=gpu.path(), target="cuda", **options)
    assert done.stderr.count("a communicator of 2 ranks is made") == 1


@pytest.mark.parametrize(
    ("stage", "place"),
    [("init", "joining the GPUs"), ("connect", "the all-reduce"), ("kernel", "the all-reduce")],
)
def test_the_watchdog_names_where_a_peer_has_stopped(simulated, layer, stage, place):
    simulated("--stall", stage).fails(
        "run", layer(2), timeout=2, status=1, match=rf"\(--timeout\), device . still .* in {place}"
    )


def test_the_watchdog_works_while_a_launch_is_blocked(meshwright, simulated, layer):
    executable = layer(2)
    assert_right(meshwright, simulated("--queue", 1).run(executable))
    simulated("--queue", 1, "--stall", "kernel", "--verbose").fails(
        "run", executable, timeout=2, status=1, match="the queue is full.*in the all-reduce over a"
    )


def test_threads_of_one_process_replay_graphs_with_collectives(
    meshwright, simulated, layer, monkeypatch
):
    """The simulator refuses a graph without its priorities, and a call that could deadlock."""
    executable, gpu = layer(4), simulated("--verbose")
    ran = gpu.run(executable, repeat=3)
    assert_right(meshwright, ran)
    launches = ran.stats["launches_per_device"]
    assert ran.stderr.count(f"a graph is launched, of {launches} launches") == 2 * 4
    monkeypatch.setenv("MESHWRIGHT_CUDA_GRAPHS", "0")
    assert simulated_gpus(gpu.run(executable, repeat=3).stderr)[0][0] == 3 * launches
    monkeypatch.setenv("MESHWRIGHT_CUDA_GRAPHS", "off")
    gpu.fails("run", executable, match="must be 0 or 1")


@pytest.mark.parametrize(("collectives", "has_graph"), [("native", True), ("ordered", False)])
def test_a_graph_is_limited_by_its_launches_not_its_steps(simulated, collectives, has_graph):
    """Each iteration is the same few steps, but an ordered sum packs once for each peer."""
    program = """!x = tensor<2x16xf32>
    !w = tensor<16x16xf32>
    func.func @main(%first: !x {mw.sharding = #mw.sharding<[], [a]>},
                    %w: !w {mw.sharding = #mw.sharding<[a], []>}) -> !x {
      %last = mw.scan 1500 carry(%x = %first : !x) {
        %partial = mw.einsum "te,ef->tf" %x, %w : !x, !w -> !x
        %y = mw.constrain %partial to <[], [a]> : !x
        mw.yield %y : !x
      }
      return %last : !x
    }"""
    gpu = simulated("--verbose")
    ran = gpu.run(program, mesh="a=4", target="cuda", collectives=collectives, repeat=2)
    assert (ran.stats["launches_per_device"] <= 10_000) == has_graph
    assert ("a graph is launched" in ran.stderr) == has_graph


def as_if_compiled_by(executable, release):
    """Changes the release that the PTX names, and the file's checksum with it."""
    data = re.sub(
        rb"(compilation tools, release )\d\d\.\d", rb"\g<1>" + release, executable.read_bytes()
    )
    executable.write_bytes(data[:12] + struct.pack("<I", zlib.crc32(data[16:])) + data[16:])
    return executable


def test_a_cuda_12_driver_runs_what_cuda_12_compiled(meshwright, simulated, layer):
    """The simulator has only those functions of the driver that 12.0 has."""
    gpu, executable = simulated("--driver", "12.0"), layer(2)
    ran = gpu.run(as_if_compiled_by(executable, b"12.4"), repeat=3, trace=gpu.path())
    assert_right(meshwright, ran)
    gpu.fails(
        "run",
        as_if_compiled_by(executable, b"13.0"),
        status=1,
        match="compiled by CUDA 13.0, but NVIDIA's driver supports only 12.0",
    )


def test_the_architecture_is_the_gpus_or_an_error(simulated):
    source, options = simulated().path(), {"mesh": "a=1", "target": "cuda"}
    simulated("--driver", "12.0", "--arch", "sm_90").compile(LAYER, emit_source=source, **options)
    assert ".target sm_90" in (source / "kernels.ptx").read_text()
    old = simulated("--driver", "11.8")
    old.fails("explain", LAYER, status=1, match="only CUDA 11.8.*give --arch", **options)
    old.explain(LAYER, arch="sm_90", **options)


@pytest.mark.peers
def test_pips_compiler_for_cuda_12_serves_a_cuda_12_driver(simulated, tmp_path, monkeypatch):
    packages = importlib.metadata.distribution("nvidia-cuda-nvrtc-cu12").locate_file("")
    monkeypatch.setenv("PYTHONPATH", str(packages))
    options = {"mesh": "tp=2,sp=2", "batch": 1, "length": 22, "grad": True, "dtype": "bf16"}
    model = tiny_model(tmp_path / "model")
    assert simulated("--driver", "12.0").check(model, target="cuda", **options)["passed"]


@pytest.mark.usefixtures("simulated")
def test_nvrtc_lets_aligned_loads_and_stores_alias_any_type():
    """Kernels pun types through these two, which the simulator replaces by copies of bytes."""
    try:
        nvrtc = ctypes.CDLL(
            ctypes.util.find_library("nvrtc") or "/usr/local/cuda/lib64/libnvrtc.so"
        )
    except OSError:
        pytest.skip("NVRTC is not where ctypes finds it")
    source = b"""#include "Packs.cuh"
    extern "C" __global__ void probe(float *word, void *pack, float *out) {
      *word = 1;
      mw::storeAligned(pack, mw::Pack<mw::u16, 8>{});
      *out = *word;
    }"""
    flags = [b"--std=c++17", f"-I{ROOT}/codegen/cuda/device".encode()]
    program, ptx = ctypes.c_void_p(), ctypes.create_string_buffer(1 << 16)
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, None, 0, None, None) == 0
    assert nvrtc.nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(*flags)) == 0
    assert nvrtc.nvrtcGetPTX(program, ptx) == 0
    assert re.search(rb"st\.global\.v.*ld\.global\.[fb]32", ptx.value, re.DOTALL)
