"""What `plan` finds, against an exhaustive search, and the figures that it gives."""

import itertools

import pytest
from configs import llama
from tiny_models import write_folder

AXES = "dp", "pp", "fsdp", "sp", "tp"


def test_each_listed_mesh_has_its_own_best_choices(meshwright, tmp_path):
    model = write_folder(tmp_path / "model", llama(8, 2048, 8192, 16, 4, 32000, 8192))
    machine = meshwright.machine("a100-40g") | {"devices_per_host": 1}
    problem = {
        "mode": "train",
        "batch": 8,
        "length": 4096,
        "machine": meshwright.save_json(machine),
    }
    budget, best = 11 * 2**30, {}
    for axis, remat, count in itertools.product(
        AXES, ["none", "mlp", "attention", "matmuls", "full"], [1, 2, 4, 8]
    ):
        for interleave in [1, 2, 4] if axis == "pp" and count > 2 else [None]:
            choices = {
                "mesh": f"{axis}=2",
                "remat": remat,
                "accumulate": count,
                "interleave": interleave,
            }
            report = meshwright.explain(model, memory="1000GiB", **problem, **choices)
            if report["peak_bytes_per_device"] <= budget:
                best[axis] = min(best.get(axis, 1e9), report["estimated_seconds"])

    candidates = meshwright.plan(model, devices=2, memory=budget, **problem)["candidates"]
    found = {next(iter(each["mesh"])): each["estimated_seconds"] for each in candidates}
    fastest = min(best.values())
    assert {axis for axis, seconds in best.items() if seconds < 1.5 * fastest} <= found.keys()
    assert max(found.values()) <= 2 * fastest
    for axis in found.keys() & best.keys():
        assert found[axis] <= 1.03 * best[axis], axis


def test_mfu_counts_neither_recomputation_nor_padding(meshwright):
    def model_flops(**options):
        report = meshwright.explain(
            "Llama-3.1-8B", machine="h100", memory="1000GiB", length=8192, **options
        )
        return report["estimate"]["mfu"] * report["estimated_seconds"] * 989e12 * report["devices"]

    # Two for each weight of a matmul, and half of attention's two matmuls.
    forward = 8192 * (2 * (8_030_261_248 - 128256 * 4096) + 32 * 2 * 8192 * 4096)
    assert model_flops(mesh="fsdp=16", batch=1) == pytest.approx(forward, rel=0.002)
    options = {"mesh": "pp=3,tp=3", "mode": "train", "remat": "full", "batch": 4, "accumulate": 2}
    assert model_flops(**options) == pytest.approx(4 * 3 * forward, rel=0.002)


def test_a_run_is_given_in_tokens_and_in_days(meshwright):
    options = {
        "mesh": "fsdp=8",
        "machine": "h100",
        "mode": "train",
        "batch": 16,
        "length": "4k",
        "tokens": "80e9",
    }
    (plan,) = meshwright.plan("meta-llama/Llama-3.1-8B-Instruct", **options)["candidates"]
    rate = 16 * 4096 / plan["estimated_seconds"]
    assert plan["batch"] == {"rows": 16, "length": 4096}
    assert plan["estimate"]["tokens_per_second_per_device"] == pytest.approx(rate / 8)
    assert plan["estimated_days"] == pytest.approx(80e9 / rate / 86400)


def test_serving_trades_latency_for_tokens_a_second(meshwright):
    options = {
        "mesh": "tp=2",
        "machine": "h100",
        "mode": "decode",
        "length": "16k",
        "memory": "20e9",
    }
    points = meshwright.plan("llama-3.1-8b", **options)["serving"]
    assert [each["batch"] for each in points] == [1, 2, 4, 8]
    for key in "seconds_to_first_token", "seconds_per_token", "tokens_per_second":
        assert all(a[key] < b[key] for a, b in itertools.pairwise(points))


def test_groups_contend_for_the_links_out_of_a_pod(meshwright):
    def estimate(mesh, batch):
        return meshwright.explain(
            "Llama-3.1-8B", machine="h100", mesh=mesh, batch=batch, grad=True, length=128
        )["estimate"]

    within, across = estimate("dp=2,fsdp=512", 1024), estimate("dp=2,fsdp=3072", 6144)
    assert (within["extrapolated"], across["extrapolated"]) == (False, True)
    machine = meshwright.machine("h100")
    machine["levels"][0] |= {"devices": 512, "gb_per_second": 0.01}
    path = meshwright.save_json(machine)
    slow = meshwright.explain(
        "Llama-3.1-8B", machine=path, mesh="dp=2,fsdp=512", batch=1024, grad=True, length=128
    )
    # Each device sends its shard of the f32 gradients through its own share of the uplinks.
    added = slow["estimate"]["communication_seconds"] - within["communication_seconds"]
    assert added == pytest.approx(4 * slow["parameters"] / 512 / 1e7, rel=0.05)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Qwen3-8B", 8_190_735_360),
        ("Gemma-3-27B", 27_009_346_304),
        ("Qwen3-30B-A3B", 30_532_122_624),
        ("gpt-oss-20b", 20_914_757_184),
        ("DeepSeek-V3", 671_026_404_352),
        ("Qwen3-Next-80B-A3B", 79_674_391_296),
    ],
)
def test_a_known_model_has_as_many_weights_as_transformers_counts(meshwright, name, parameters):
    assert meshwright.explain(name)["parameters"] == parameters


def test_a_known_name_gives_no_weights_and_an_unknown_one_lists_the_others(meshwright):
    meshwright.fails("run", "Qwen3-8B", match="--random-weights")
    meshwright.fails("explain", "Llama-9", match="planned for by name:.*Llama-3.1-405B")
