"""Machines, estimates, `plan`, advice and `diff`."""

import json
import subprocess

import pytest
from command import RING
from configs import LLAMA_2_7B, LLAMA_2_70B
from tiny_models import tiny_config, tiny_model, write_folder

SHIPPED = ["h100", "h200", "a100-40g", "a100-80g", "v100", "tpu-v3", "tpu-v4", "tpu-v5e"]
SHIPPED += ["b200", "tpu-v5p", "tpu-v6e"]
FIGURES = ["peak_bytes_per_device", "sent_bytes_per_device", "estimated_seconds", "collectives"]


@pytest.fixture
def llama(meshwright):
    return write_folder(meshwright.path(), LLAMA_2_7B)


def explain_flags(meshwright, model, flags):
    words = [*meshwright.words("explain", model, json=True), *flags]
    return json.loads(subprocess.check_output(words))


@pytest.mark.parametrize("name", SHIPPED)
def test_a_printed_machine_gives_the_same_estimate(meshwright, name):
    text = meshwright("machine", name).stdout
    assert json.loads(text)["sources"]
    own = meshwright.path(".json")
    own.write_text("\ufeff" + text.replace("\n", "\r\n"))
    shipped, copied = (meshwright.explain(RING, machine=each) for each in (name.upper(), own))
    assert copied["estimated_seconds"] == pytest.approx(shipped["estimated_seconds"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tflops": {"bf16": 1}}, "tflops: 'f32' is missing"),
        ({"memory": "lots"}, "memory: 'lots' is not a size"),
        ({"memory_gb_per_second": -1}, "'memory_gb_per_second' must be a number"),
        ({"matmul_eficiency": 0.5}, "did you mean 'matmul_efficiency'"),
        ({"levels": [{"devices": 4}]}, "levels: 'devices' must be a number from 8"),
        ({"within_host": 3}, "within_host: must be a JSON object"),
    ],
)
def test_a_bad_machine_is_refused(meshwright, change, cause):
    machine = meshwright.machine("h100") | change
    meshwright.fails("explain", RING, machine=meshwright.save_json(machine), match=cause)


def test_the_host_is_measured_once(meshwright):
    first, second = (meshwright.explain(RING, machine="host") for _ in range(2))
    assert first["estimated_seconds"] == second["estimated_seconds"] > 0


def test_times_are_only_given_for_a_machine_and_called_estimates(meshwright):
    assert not {"estimate", "estimated_seconds"} & set(meshwright.explain(RING))
    assert "Estimated on h100" in meshwright("explain", RING, machine="h100").stdout
    meshwright.fails("explain", RING, machine="h10", match="did you mean 'h100'")


@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ({"length": "8k"}, "compute"),
        ({"mode": "decode"}, "memory"),
        ({"mesh": "fsdp=64", "batch": 64, "length": 64}, "communication"),
    ],
)
def test_what_bounds_a_step(meshwright, llama, options, bound):
    assert meshwright.explain(llama, machine="h100", **options)["estimate"]["bound"] == bound


def test_the_machine_gives_the_budget_and_decides_the_form(meshwright, llama):
    meshwright.fails("explain", llama, machine="h100", mode="train", status=1, match="budget is 74")
    machine = meshwright.machine("h100") | {"attention_efficiency": 0.6}
    forms = set()
    for rate in 30, 3000:
        machine["within_host"]["gb_per_second"] = rate
        machine["within_host"]["latency_microseconds"] = rate / 10
        options = {"mesh": "sp=8", "length": "128k", "machine": meshwright.save_json(machine)}
        forms.add(meshwright.explain(llama, **options)["attention"][0]["form"])
    assert "ring" in forms and len(forms) == 2


@pytest.mark.parametrize("rules", ["default", "megatron"])
def test_with_links_of_its_own_sums_travel_in_parts(meshwright, tmp_path, rules):
    machine = meshwright.machine("h100") | {"launch_microseconds": 0}
    machine["within_host"]["latency_microseconds"] = 0
    model = tiny_model(tmp_path / "model")
    options = {"mesh": "tp=2", "length": 21, "rules": rules, "grad": True}
    whole = meshwright.explain(model, **options)
    parts = meshwright.check(model, machine=meshwright.save_json(machine), **options)
    assert parts["passed"] and parts["sent_bytes_per_device"] == whole["sent_bytes_per_device"]
    before, after = (sum(each["count"] for each in x["collectives"]) for x in (whole, parts))
    assert after > before


def test_the_first_plan_for_decoding_fits_and_holds_the_cache_once(meshwright):
    model = write_folder(meshwright.path(), LLAMA_2_70B)
    options = {"mode": "decode", "batch": 96, "length": 2048, "dtype": "bf16"}
    first = meshwright.plan(model, devices=16, machine="tpu-v5e", **options)["candidates"][0]
    assert first["peak_bytes_per_device"] <= 16 * 2**30
    assert first["memory"]["kv_cache"] == 96 * 2048 * 20 * 1024


def test_plans_are_ranked_and_their_flags_reproduce_them(meshwright, llama):
    options = {"mode": "train", "batch": 16, "length": "16k", "top": 4}
    candidates = meshwright.plan(llama, devices=8, machine="a100-40g", **options)["candidates"]
    times = [each["estimated_seconds"] for each in candidates]
    assert len(times) > 1 and times == sorted(times)
    for each in candidates:
        assert each["devices"] == 8 and each["peak_bytes_per_device"] <= 40e9
        again = explain_flags(meshwright, llama, each["flags"])
        assert [again[key] for key in FIGURES] == [each[key] for key in FIGURES]


def test_the_search_finds_the_best_of_all_meshes(meshwright, llama):
    options = {"machine": "a100-80g", "batch": 2, "length": "4k"}
    sizes = [1, 2, 4, 8, 16]
    times = [
        meshwright.explain(llama, mesh=f"dp={dp},sp={sp},tp={16 // dp // sp}", **options)
        for dp in sizes[:2]
        for sp in sizes
        if dp * sp <= 16
    ]
    first = meshwright.plan(llama, devices=16, **options)["candidates"][0]
    assert first["estimated_seconds"] <= min(each["estimated_seconds"] for each in times)


def test_what_the_user_fixes_stays(meshwright, llama):
    options = {"mesh": "sp=4", "attention": "all-gather", "remat": "mlp", "grad": True}
    (only,) = meshwright.plan(llama, machine="h100", **options)["candidates"]
    assert (only["mesh"], only["remat"]) == ({"sp": 4}, "mlp")
    assert only["attention"][0]["form"] == "all-gather"


@pytest.mark.parametrize(("size", "fixed"), [("length", {"batch": 4}), ("batch", {"length": 4096})])
def test_the_largest_size_fits_and_a_little_more_does_not(meshwright, llama, size, fixed):
    options = {"devices": 2, "machine": "a100-40g", "mode": "decode", **fixed}
    found = meshwright.plan(llama, max=size, **options)
    largest = found[f"max_{size}"]
    first = explain_flags(meshwright, llama, found["candidates"][0]["flags"])
    assert 0.95 * 40e9 < first["peak_bytes_per_device"] <= 40e9
    assert not meshwright.plan(llama, status=1, **options, **{size: int(largest * 1.02) + 1})[
        "candidates"
    ]


def test_the_longest_context_stops_at_the_last_learned_position(meshwright):
    model = write_folder(meshwright.path(), tiny_config("gpt2", n_positions=200))
    assert meshwright.plan(model, devices=2, machine="v100", max="length")["max_length"] == 200


def test_when_nothing_fits_it_says_by_how_much_and_why(meshwright, llama):
    options = {"devices": 2, "machine": "v100", "mode": "train"}
    cause = r"GiB more than its 29.8 GiB.*optimizer.*use at least 3 devices"
    meshwright.fails("plan", llama, status=1, match=cause, **options)
    meshwright.fails("plan", llama, devices=2, match="plan needs --machine")
    meshwright.fails("plan", llama, machine="v100", match="plan needs --devices")


ADVISED = """mw.mesh [dp = 2, tp = 2]
!h = tensor<1024x1024xbf16>
!x = tensor<1024x1024xf32>
func.func @main(%x: !x {mw.axes = #mw.axes<batch, mlp>}, %w: !h {mw.name = "w"}) -> !x {
  %same = mw.constrain %x to <[dp], [tp]> : !x
  %moved = mw.constrain %same to <[], [tp]> : !x
  %wide = arith.extf %w : !h to !x
  %y = mw.einsum "bm,nm->bn" %moved, %wide : !x, !x -> !x
  return %y : !x
}"""


def advice_of(report, kind):
    return [each for each in report["advice"] if each["kind"] == kind]


def test_advice_on_constraints_rules_and_tensors(meshwright):
    report = meshwright.explain(ADVISED, rules="batch=dp,mlp=tp,heads=tp")
    (idle,), (forced,) = advice_of(report, "idle_constraint"), advice_of(report, "forced_reshard")
    assert ".mlir:5:" in idle["text"] and ".mlir:6:" in forced["text"]
    assert forced["bytes"] == 512 * 512 * 4
    assert ["heads -> tp" in each["text"] for each in advice_of(report, "unused_rule")] == [True]
    assert ["bf16 to f32" in each["text"] for each in advice_of(report, "upcast")] == [True]
    assert any(each["text"].startswith("w takes") for each in advice_of(report, "replicated"))


def test_a_well_sharded_model_gets_no_advice_and_a_duplicated_cache_does(meshwright):
    model = write_folder(meshwright.path(), LLAMA_2_70B)
    assert not meshwright.explain(model, mesh="fsdp=8,tp=8", batch=8, grad=True)["advice"]
    options = {"mode": "decode", "mesh": "tp=16", "rules": "heads=tp,kv_heads=tp,mlp=tp,vocab=tp"}
    report = meshwright.explain(model, **options)
    assert 2 * advice_of(report, "duplicated_cache")[0]["bytes"] == report["memory"]["kv_cache"]


def test_diff_shows_what_changed_and_fails_on_growth(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model")
    plain = meshwright.save_json(meshwright.explain(model, mesh="dp=2", batch=2))
    gathered = meshwright.compile(model, mesh="fsdp=2", batch=2)

    def diff(*words):
        return subprocess.run([meshwright.program, "diff", *words], capture_output=True, text=True)

    shown = diff(plain, gathered)
    assert shown.returncode == 0 and "mesh: dp=2 -> fsdp=2" in shown.stdout
    assert "all-gather over fsdp: 0 ->" in shown.stdout and "rule embed -> fsdp" in shown.stdout
    failed = diff(plain, gathered, "--fail-above", "50%", "--json")
    assert failed.returncode == 1 and "sent_bytes_per_device grew" in failed.stderr
    assert json.loads(failed.stdout)["sent_bytes_per_device"]["before"] == 0
    assert diff(plain, plain, "--fail-above", "0").returncode == 0
    refused = diff(plain, model / "config.json")
    assert refused.returncode == 2 and "is not a report" in refused.stderr


def test_weights_sharded_over_sp_give_the_same_gradients(meshwright, tmp_path):
    model, options = tiny_model(tmp_path / "model"), {"mesh": "fsdp=2,sp=2", "length": 21}
    usual = meshwright.explain(model, grad=True, **options)
    sharded = meshwright.check(model, grad=True, rules="fully-sharded", **options)
    assert sharded["passed"] and sharded["memory"]["weights"] < 0.6 * usual["memory"]["weights"]


def test_a_row_too_long_for_whole_weights_has_them_sharded_over_sp(meshwright, llama):
    step = {"mode": "train", "length": "512k", "remat": "full", "attention": "ring"}
    done = meshwright("plan", llama, mesh="sp=8", machine="h100", json=True, **step)
    assert "fully-sharded" in json.loads(done.stdout)["candidates"][0]["flags"]
