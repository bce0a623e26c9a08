"""What collectives on GPUs launch, allocate and cost. Runs are under the simulator."""

import numpy as np
import pytest
from configs import LLAMA_3_8B
from gpu_programs import LAYER, simulated_gpus
from tiny_models import tiny_model, write_folder

GIB = 2**30


@pytest.fixture
def llama_step(meshwright):
    """Explains a training step of Llama-3.1-8B with 8,192 tokens on each device."""
    model = write_folder(meshwright.path(), LLAMA_3_8B)

    def explain(devices, **options):
        sizes = {"mesh": f"fsdp={devices}", "batch": devices, "length": 8192}
        return meshwright.explain(
            model, mode="train", target="cuda", arch="sm_90", **sizes, **options
        )

    return explain


def reshard(shape, before, after):
    return f"""!t = tensor<{shape}xf32>
    func.func @main(%x: !t {{mw.sharding = #mw.sharding<{before}>}}) -> !t {{
      %y = mw.constrain %x to <{after}> : !t
      return %y : !t
    }}"""


def allowance(report):
    return sum(each["bytes"] for each in report["largest_buffers"] if "NCCL" in each["what"])


@pytest.mark.parametrize("options", [{}, {"machine": "h100", "memory": "200GB"}])
def test_a_training_steps_launches_do_not_grow_with_the_mesh(llama_step, options):
    few, many = (llama_step(devices, **options)["launches_per_device"] for devices in (8, 512))
    assert 0 < few == many < 3000


@pytest.mark.parametrize("devices", [8, 512])
def test_a_training_step_moves_few_bytes_outside_matmuls_and_attention(llama_step, devices):
    report = llama_step(devices, machine="h100")
    assert 0 < report["pointwise_traffic_bytes_per_device"] < 350e9
    assert report["memory_traffic_bytes_per_device"] > report["pointwise_traffic_bytes_per_device"]


def test_decoding_takes_few_launches_and_reads_each_weight_once(meshwright):
    model = write_folder(meshwright.path(), LLAMA_3_8B)
    report = meshwright.explain(model, mode="decode", length=8192, target="cuda", arch="sm_90")
    assert 0 < report["launches_per_device"] < 400
    # Of the embedding, only one row is read.
    held = report["memory"]["weights"] + report["memory"]["kv_cache"] - 128256 * 4096 * 2
    assert report["memory_traffic_bytes_per_device"] == pytest.approx(held, rel=0.01)


@pytest.mark.parametrize("devices", [2, 64])
@pytest.mark.parametrize(
    ("before", "after", "launches"),
    [
        ("[a], []", "[], []", 1),
        ("[], [a]", "[], []", 2),
        ("[a zigzag], []", "[], []", 2),
        ("[a], []", "[], [a]", 2),
    ],
)
def test_a_reshard_is_one_call_and_at_most_one_kernel(meshwright, devices, before, after, launches):
    program = reshard("256x256", before, after)
    report = meshwright.explain(program, mesh=f"a={devices}", target="cuda", arch="sm_80")
    assert report["launches_per_device"] == launches


def test_small_collectives_share_a_launch(simulated):
    def gathers(size):
        arguments = ", ".join(f"%x{i}: !t {{mw.sharding = #mw.sharding<[], [a]>}}" for i in "123")
        body = "\n".join(f"%y{i} = mw.constrain %x{i} to <[], []> : !t" for i in "123")
        return f"""!t = tensor<3x{size}xf32>
        func.func @main({arguments}) -> (!t, !t, !t) {{
          {body}
          return %y1, %y2, %y3 : !t, !t, !t
        }}"""

    gpu, options = simulated("--verbose"), {"mesh": "a=2", "target": "cuda"}
    assert gpu.explain(gathers(2**20), **options)["launches_per_device"] == 3 + 3
    inputs = {f"arg{i}": np.arange(30, dtype="f4").reshape(3, 10) + 100 * i for i in range(3)}
    ran = gpu.run(gathers(10), inputs=inputs, **options)
    assert simulated_gpus(ran.stderr)[0][0] == 3 + 1
    for i in range(3):
        np.testing.assert_equal(ran[f"result{i}"], inputs[f"arg{i}"])


@pytest.mark.parametrize("collectives", ["native", "ordered"])
def test_the_driver_sees_the_launches_and_the_memory_that_were_predicted(
    simulated, tmp_path, collectives
):
    gpu, model = simulated("--verbose", "--arch", "sm_90"), tiny_model(tmp_path / "model")
    options = {"mesh": "fsdp=3,sp=2", "batch": 3, "length": 8, "grad": True, "arch": "sm_80"}
    options |= {"target": "cuda", "collectives": collectives}
    predicted, ran = gpu.explain(model, **options), gpu.run(model, **options)
    launches, peak = np.max(list(simulated_gpus(ran.stderr).values()), axis=0)
    assert launches == predicted["launches_per_device"] == ran.stats["launches_per_device"]
    assert 0.6 < peak / predicted["peak_bytes_per_device"] <= 1


def test_the_cpu_counts_its_launches_too(meshwright):
    predicted, ran = meshwright.explain(LAYER, mesh="a=2"), meshwright.run(LAYER, mesh="a=2")
    launches = predicted["launches_per_device"]
    assert launches == ran.stats["launches_per_device"] >= 4
    page = meshwright.path(".html")
    assert f"{launches} launches" in meshwright("explain", LAYER, mesh="a=2", html=page).stdout
    assert f"<b>{launches}</b>" in page.read_text()


def test_ordered_sums_go_from_left_to_right_in_f32(simulated):
    """In bf16, 256 + 1 is 256, so a ring that rounds at each step loses some of the ones."""
    program = """!t = tensor<4x8xbf16>
    func.func @main(%x: !t {mw.sharding = #mw.sharding<[a], []>}) -> tensor<8xbf16> {
      %sum = mw.reduce sum %x [0] : !t -> tensor<8xbf16>
      %y = mw.constrain %sum to <[]> : tensor<8xbf16>
      return %y : tensor<8xbf16>
    }"""
    terms = np.repeat(np.array([[256], [1], [1], [-256]], "f4"), 8, axis=1)
    options = {"mesh": "a=4", "target": "cuda", "inputs": {"arg0": terms}}
    assert set(simulated().run(program, collectives="ordered", **options)["result0"]) == {2}
    assert set(simulated().run(program, **options)["result0"]) != {2}


def test_direct_sums_between_hosts_are_priced_at_one_adapter(llama_step):
    """On 8 hosts, 56 of a device's 63 messages cross its adapter, against an eighth of a ring's."""
    native, ordered = (
        llama_step(64, machine="h100", collectives=mode) for mode in ("native", "ordered")
    )
    summed = sum(each["sent_bytes"] for each in ordered["collectives"] if "reduce" in each["kind"])
    extra = (
        ordered["estimate"]["communication_seconds"] - native["estimate"]["communication_seconds"]
    )
    assert extra == pytest.approx(summed * (56 / 63 - 1 / 8) / 50e9, rel=0.25)


def test_an_arranging_kernel_is_priced(meshwright):
    def seconds(before):
        program = reshard("8192x8192", before, "[], []")
        options = {"mesh": "a=8", "machine": "h100", "target": "cuda", "arch": "sm_90"}
        return meshwright.explain(program, **options)["estimate"]["communication_seconds"]

    read_and_written = 2 * 4 * 8192**2
    extra = seconds("[], [a]") - seconds("[a], []")
    assert extra == pytest.approx(read_and_written / 3350e9, rel=0.05)


def test_sends_to_all_peers_count_in_the_peak(meshwright, tmp_path):
    """NCCL's issue 1685 logs 7 peers x 32 channels x 12 MiB on a host of 8 H100s."""
    model = tiny_model(tmp_path / "model")
    options = {"mesh": "fsdp=8", "batch": 8, "grad": True, "target": "cuda", "arch": "sm_90"}
    native, ordered = (
        allowance(meshwright.explain(model, collectives=each, **options))
        for each in ("native", "ordered")
    )
    assert 7 * 32 * 12 * 2**20 < ordered < 4 * GIB
    assert 0.5 * GIB < native < 1.5 * GIB


def test_the_option_is_checked(meshwright):
    meshwright.fails("explain", LAYER, mesh="a=2", collectives="orderd", match="'ordered'")
    notes = meshwright.explain(LAYER, mesh="a=2", collectives="native")["notes"]
    assert any("on the CPU, sums are always in a fixed order" in note for note in notes)
