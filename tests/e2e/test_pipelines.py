"""The mesh axis pp: results, memory, traffic and the schedule."""

import json

import numpy as np
import pytest
from command import read_tensors
from tiny_models import FAMILIES, random_tokens, tiny_config, tiny_model, write_folder
from training import train

INPUTS = {"input_ids": random_tokens(8, 10)}
RUN = {"inputs": INPUTS, "batch": 8, "steps": 3, "lr": 1e-2, "clip": 1, "weight_decay": 0.1}
COUNTED = ["sent_bytes_per_device", "collectives", "peak_bytes_per_device", "launches_per_device"]


@pytest.fixture
def model(tmp_path):
    return tiny_model(tmp_path / "model", num_hidden_layers=7, tie_word_embeddings=True)


def assert_same(got, expected):
    assert got.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(got[name], array, atol=1e-4 * np.abs(array).max(), err_msg=name)


def assert_same_training(got, expected):
    for key in "loss", "gradient_norm":
        assert got[key] == pytest.approx(expected[key], rel=2e-4)


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"mesh": "pp=3"},
        {"mesh": "pp=8", "micro_batches": 2},
        {"mesh": "tp=2,pp=2", "micro_batches": 8, "interleave": 3},
        {"mesh": "pp=2,fsdp=2,sp=2", "micro_batches": 4, "attention": "ring", "remat": "full"},
    ],
    ids=str,
)
def test_stages_give_the_results_of_one_device_at_the_predicted_cost(
    meshwright, run_on_each_target, model, options, grad
):
    got = run_on_each_target(model, inputs=INPUTS, grad=grad, **options)
    assert_same(got.outputs, meshwright.run(model, inputs=INPUTS, grad=grad).outputs)
    assert [each["micro_batches"] for each in got.stats["pipelines"]] == [
        options.get("micro_batches", 1)
    ] * (1 + grad)
    predicted = meshwright.explain(
        model, inputs=INPUTS, grad=grad, target=got.stats["target"], **options
    )
    assert {key: got.stats[key] for key in COUNTED} == {key: predicted[key] for key in COUNTED}


@pytest.mark.parametrize(
    "options",
    [
        {"mesh": "pp=3", "accumulate": 8},
        {"mesh": "pp=2", "accumulate": 8, "interleave": 2, "remat": "mlp", "token_block": 4},
        {"mesh": "pp=3", "accumulate": 4, "interleave": 3},
        {"mesh": "dp=2,pp=2,fsdp=2,tp=2", "accumulate": 2, "remat": "full"},
        {"mesh": "pp=2,sp=2", "accumulate": 1},
        {"mesh": "pp=2,fsdp=2,tp=2", "accumulate": 4, "machine": "h100"},
    ],
    ids=str,
)
def test_training_follows_one_device(meshwright, model, options):
    got = train(meshwright, model, dropout=0.1, **RUN, **options)
    assert_same_training(got, train(meshwright, model, dropout=0.1, **RUN))
    assert got.stats["pipelines"][0]["micro_batches"] == options["accumulate"]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_trains_in_a_pipeline(meshwright, tmp_path, family):
    has_experts = any("expert" in key for key in tiny_config(family))
    layers = {"n_layer" if family == "gpt2" else "num_hidden_layers": 7}
    model = tiny_model(
        tmp_path / "model", family, output_router_logits=family == "mixtral", **layers
    )
    other = "ep=2" if has_experts else "tp=2"
    got = train(meshwright, model, mesh=f"pp=2,{other}", accumulate=4, **RUN)
    assert_same_training(got, train(meshwright, model, mesh=other, accumulate=4, **RUN))
    assert {each["micro_batches"] for each in got.stats["pipelines"]} == {4}


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "deepseek_v3", "qwen3_next"])
def test_generation_gives_the_same_tokens(meshwright, tmp_path, family):
    def tokens_of(**options):
        path = meshwright.path(".safetensors")
        meshwright(
            "generate",
            model,
            inputs=INPUTS,
            outputs=path,
            max_new_tokens=5,
            prefill_chunk=4,
            **options,
        )
        return read_tensors(path)["tokens"]

    model = tiny_model(tmp_path / "model", family)
    np.testing.assert_equal(tokens_of(mesh="pp=2,dp=2", micro_batches=2), tokens_of())
    np.testing.assert_equal(tokens_of(mesh="sp=2,pp=2", interleave=2), tokens_of())


@pytest.mark.parametrize("nccl", [[], ["--gpus", "1"]], ids=["nccl", "copies"])
def test_it_trains_on_simulated_cuda(meshwright, simulated, tmp_path, nccl):
    model = tiny_model(tmp_path / "model", "mixtral", num_hidden_layers=3)
    got = train(simulated(*nccl), model, target="cuda", mesh="pp=2,ep=2", accumulate=4, **RUN)
    assert_same_training(got, train(meshwright, model, **RUN))


@pytest.mark.parametrize(("processes", "mesh"), [(4, "pp=4"), (2, "fsdp=2,pp=3")])
def test_it_trains_across_processes_whose_sends_wait(
    meshwright, model, monkeypatch, processes, mesh
):
    monkeypatch.setenv("MESHWRIGHT_SYNCHRONOUS_SENDS", "1")
    options = {"mesh": mesh, "accumulate": 4, "interleave": 2} | RUN
    got, expected = (
        train(meshwright.processes(processes), model, **options),
        train(meshwright, model, **options),
    )
    assert got["loss"] == expected["loss"]
    assert got.stats["collectives"] == expected.stats["collectives"]


def test_a_checkpoint_resumes_on_other_stages(meshwright, model):
    folder = train(
        meshwright, model, mesh="pp=3", accumulate=4, interleave=2, **RUN | {"steps": 1}
    ).folder
    resumed = train(meshwright, model, mesh="pp=4", accumulate=2, o=folder, resume=True, **RUN)
    assert resumed["loss"] == pytest.approx(train(meshwright, model, **RUN)["loss"][1:], rel=2e-4)


def test_an_adapter_trains_over_narrow_weights_in_a_pipeline(meshwright, model):
    options = RUN | {"lora_rank": 2, "quantize": "int8"}
    assert_same_training(
        train(meshwright, model, mesh="pp=2", accumulate=4, **options),
        train(meshwright, model, **options),
    )


def test_an_executable_keeps_its_schedule(meshwright, model):
    executable = meshwright.compile(
        model, inputs=INPUTS, mesh="pp=2", interleave=2, micro_batches=4
    )
    got = meshwright.runtime.run(executable, weights=model, inputs=INPUTS)
    assert_same(got.outputs, meshwright.run(model, inputs=INPUTS).outputs)


def test_a_stack_of_layers_from_jax_is_staged_with_all_that_passes_it_by(same):
    import jax
    import jax.numpy as jnp

    def loss(x, layers, shared):
        def layer(h, w):
            h = jnp.tanh(h @ w) @ shared
            return h, h.mean()

        y, means = jax.lax.scan(layer, x, layers)
        return ((y + x) ** 2).mean() + means.var() + (layers**2).mean()

    random = np.random.default_rng(0)
    arguments = [random.normal(0, 0.4, shape).astype("f4") for shape in [(4, 6), (5, 6, 6), (6, 6)]]
    same(jax.value_and_grad(loss, (0, 1, 2)), *arguments, mesh="pp=2")


def test_a_large_model_holds_its_share_and_no_more_activations_for_more_micro_batches(meshwright):
    def memory(count):
        options = {"mesh": "pp=16,fsdp=8,tp=8", "mode": "train", "length": 8192, "remat": "full"}
        return meshwright.explain("Llama-3.1-405B", batch=8 * count, accumulate=count, **options)

    few, many = memory(32), memory(128)
    assert few["memory"]["optimizer"] < 1.35 * 8 * few["parameters"] / 1024
    assert many["memory"]["activations"] < 1.1 * few["memory"]["activations"]


def test_only_activations_travel_and_gradients_are_summed_once(meshwright, tmp_path):
    config = tiny_config(num_hidden_layers=4, tie_word_embeddings=True, vocab_size=4096)
    model, options = (
        write_folder(tmp_path / "model", config),
        {"mode": "train", "mesh": "pp=2,dp=2", "length": 10},
    )
    sums = []
    for count in 4, 8:
        collectives = meshwright.explain(model, batch=2 * count, accumulate=count, **options)[
            "collectives"
        ]
        assert {x["sent_bytes"] // x["count"] for x in collectives if x["kind"] == "permute"} == {
            10 * 32 * 4
        }
        sums.append([x for x in collectives if x["kind"] != "permute" and x["location"] != "loss"])
    assert sums[0] == sums[1] != []


def test_the_bubble_shrinks_with_micro_batches_and_with_interleaving(meshwright, tmp_path):
    config = tiny_config(
        num_hidden_layers=16, hidden_size=2048, intermediate_size=8192, dtype="bfloat16"
    )
    model = write_folder(tmp_path / "model", config)
    for count, interleave in (8, 1), (16, 1), (8, 2):
        options = {
            "batch": 32 * count,
            "accumulate": count,
            "interleave": interleave,
            "length": 256,
        }
        report = meshwright.explain(
            model, mode="train", mesh="pp=4", machine="h100", memory="1000GiB", **options
        )
        expected = 3 / (count * interleave + 3)
        assert report["pipelines"][0]["bubble"] == pytest.approx(expected)
        estimate = report["estimate"]
        assert estimate["bubble_seconds"] / report["estimated_seconds"] == pytest.approx(
            expected, abs=0.02
        )
        assert estimate["exposed_seconds"] < 0.4 * estimate["communication_seconds"]


def test_the_schedule_is_shown(meshwright, model):
    page, trace = meshwright.path(".html"), meshwright.path(".json")
    options = {"mode": "train", "mesh": "pp=2", "batch": 4, "accumulate": 4, "length": 8}
    text = meshwright("explain", model, html=page, **options).stdout
    assert "the bubble is 20" in text
    assert [line.split()[2::2] for line in text.split("\n") if line.startswith("  stage ")] == [
        ["4", "FF.FBFB.BB"],
        ["3", ".FBFBFBFB."],
    ]
    assert page.read_text().count("backward, micro-batch") == 8

    meshwright.run(model, inputs=INPUTS, mesh="pp=2", micro_batches=2, grad=True, trace=trace)
    tasks = [
        each for each in json.loads(trace.read_text())["traceEvents"] if each.get("cat") == "stage"
    ]
    assert [each["name"] for each in tasks if each["pid"] == 2] == [
        "forward 0",
        "forward 1",
        "backward 0",
        "backward 1",
    ]


def test_what_cannot_be_honoured_is_reported(meshwright, model):
    meshwright.fails("explain", model, interleave=2, match="--interleave is for a pipeline")
    meshwright.fails(
        "explain", model, mesh="pp=2", batch=4, micro_batches=3, match="does not divide the 4 rows"
    )
    meshwright.fails("explain", model, mesh="pp=2", target="xla", match="cannot run a pipeline")
    flat = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n return %x : tensor<4xf32> }"
    assert "no loop over a stack of layers" in "".join(
        meshwright.explain(flat, mesh="pp=2")["notes"]
    )
    assert "pipelines" not in meshwright.explain(model, mesh="pp=2", batch=2, rules="batch=pp")
