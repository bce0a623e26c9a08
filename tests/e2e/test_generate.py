"""Generation gives the tokens that whole forward passes do, over a sharded cache."""

import json

import numpy as np
import pytest
from configs import LLAMA_2_70B, LLAMA_3_8B
from generation import LENGTHS, expect_greedy, generate, left_padded
from tiny_models import VOCABULARY, random_tokens, tiny_model, write_folder


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"prefill_chunk": 4}),
        ("gpt2", {"mesh": "dp=2,sp=3", "prefill_chunk": 5}),
        ("mistral", {"mesh": "tp=4", "piece": 3}),
        ("mistral", {"mesh": "sp=4", "prefill_attention": "ring"}),
        ("qwen2", {"mesh": "fsdp=2,tp=2,sp=2", "prefill_rules": "weight-gathered"}),
        ("llama", {"mesh": "fsdp=2,tp=2", "rules": "weight-stationary-1d"}),
        ("llama", {"mesh": "fsdp=2,tp=2", "rules": "weight-gathered"}),
        ("llama", {"mesh": "tp=3", "rules": "batch-attention"}),
        ("llama", {"mesh": "sp=2", "attention": "all-gather"}),
    ],
)
def test_tokens_are_those_of_a_whole_pass(meshwright, tmp_path, family, options):
    model, inputs = tiny_model(tmp_path / "model", family), left_padded(LENGTHS)
    tokens, stats = generate(meshwright, model, inputs, 14, ignore_end_tokens=True, **options)
    expect_greedy(meshwright, model, inputs, tokens)
    assert len(stats["seconds"]) == 13
    assert len(stats["prefill"]["seconds"]) == -(
        -11 // options.get("prefill_chunk", options.get("piece", 11))
    )


@pytest.mark.parametrize("mode", ["prefill", "decode"])
def test_either_program_passes_the_check(meshwright, tmp_path, mode):
    meshwright.check(
        tiny_model(tmp_path / "model"), mode=mode, length=12, batch=3, mesh="tp=4,sp=2"
    )


def test_an_empty_shard_does_not_poison_the_merge(meshwright):
    program = """
      !q = tensor<1x1x1x1xf32>
      !cache = tensor<1x16x1x1xf32>
      func.func @main(%q: !q, %k: !cache {mw.axes = #mw.axes<_, length, _, _>},
                      %n: tensor<1xi32>) -> !q {
        %o = mw.attention %q, %k, %k lengths(%n : tensor<1xi32>) : !q, !cache, !cache -> !q
        return %o : !q
      }"""
    cache = np.where(np.arange(16) < 2, np.arange(16), np.nan).astype("f4").reshape(1, 16, 1, 1)
    inputs = {"arg0": np.zeros((1, 1, 1, 1), "f4"), "arg1": cache, "arg2": np.array([2])}
    got = meshwright.run(program, inputs=inputs, mesh="sp=4")
    assert (got["result0"].item(), got.stats["attention"][0]["form"]) == (0.5, "split-kv")


def test_a_row_that_ends_early_leaves_the_others_alone(meshwright, tmp_path):
    model, inputs = tiny_model(tmp_path / "model"), left_padded(LENGTHS)
    free, _ = generate(meshwright, model, inputs, 10)
    end = int(free[1, 3])
    ends = {"eos_token_id": [VOCABULARY + 5, end], "pad_token_id": 9}
    (model / "generation_config.json").write_text(json.dumps(ends))
    tokens, stats = generate(meshwright, model, inputs, 10, mesh="dp=3,sp=2")

    ended = (free == end).cumsum(1) - (free == end) > 0
    assert 0 < ended[:, -1].sum() < 3
    np.testing.assert_array_equal(tokens, np.where(ended, 9, free))
    assert {row["stop"] for row in stats["rows"]} == {"end_token", "max_new_tokens"}


def test_sampling_follows_its_seed_and_its_distribution(meshwright, tmp_path):
    model, ids = tiny_model(tmp_path / "model"), random_tokens(1, 4)
    logits = meshwright.run(model, inputs={"input_ids": ids})["logits"][0, -1].astype("f8")
    likeliest = np.argsort(-logits)[:8]
    odds = np.exp(logits[likeliest] / 0.7)
    kept = np.searchsorted(odds.cumsum(), 0.8 * odds.sum()) + 1
    expected = np.zeros(VOCABULARY)
    expected[likeliest[:kept]] = odds[:kept] / odds[:kept].sum()

    def sample(**options):
        inputs = {"input_ids": ids.repeat(4000, 0)}
        return generate(
            meshwright, model, inputs, 1, temperature=0.7, top_k=8, top_p=0.8, **options
        )[0]

    tokens = sample(seed=1)
    frequencies = np.bincount(tokens.ravel(), minlength=VOCABULARY) / 4000
    assert 1 < kept < 8 and (frequencies > 0).sum() == kept
    np.testing.assert_allclose(frequencies, expected, atol=0.03)
    assert (sample(seed=1, mesh="tp=2") == tokens).mean() > 0.999
    assert (sample(seed=2) != tokens).any()


def test_work_follows_the_tokens_and_is_even(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model")

    def flops(prompt, capacity, mesh=None):
        inputs = {"input_ids": random_tokens(1, prompt)}
        return generate(meshwright, model, inputs, 2, length=capacity, mesh=mesh)[1][
            "flops_per_device"
        ]

    assert flops(100, 2**16) == flops(100, 256)
    growth = [flops(2047, 4096, mesh) - flops(1023, 4096, mesh) for mesh in [None, "sp=4"]]
    assert growth[0] == 4 * growth[1] > 0


def test_limits_stop_a_row_or_refuse_a_prompt(meshwright, tmp_path):
    model, inputs = tiny_model(tmp_path / "model", "gpt2", n_positions=12), left_padded([9])
    for options, stop, count in [({}, "position_limit", 4), ({"length": 10}, "cache_full", 2)]:
        tokens, stats = generate(meshwright, model, inputs, 20, ignore_end_tokens=True, **options)
        assert (tokens.shape, stats["rows"][0]["stop"]) == ((1, count), stop)

    def refused(inputs, match, **options):
        files = {"inputs": inputs, "outputs": tmp_path / "out"}
        meshwright.fails("generate", model, max_new_tokens=1, match=match, **files, **options)
        assert not (tmp_path / "out").exists()

    refused(inputs, "9 tokens, but --length gives the cache only 8", length=8)
    refused(left_padded([13]), "13 tokens, but the model's positions end at 12")
    refused(left_padded([3, 0]), "prompt 2 is empty")
    refused({"input_ids": [[VOCABULARY]]}, "holds the token 61")


@pytest.fixture
def decode_70b(meshwright, tmp_path):
    model = write_folder(tmp_path / "70b", LLAMA_2_70B)
    return lambda length=4096, **options: meshwright.explain(
        model, mode="decode", length=length, **options
    )


@pytest.mark.parametrize("mesh", ["tp=8,sp=2", "tp=16", "fsdp=2,tp=8", "dp=2,tp=8"])
@pytest.mark.parametrize("batch", [1, 6])
def test_no_part_of_the_cache_is_held_twice_or_moved(decode_70b, mesh, batch):
    short, long = (decode_70b(length, mesh=mesh, batch=batch) for length in (4096, 2**17))
    assert short["memory"]["kv_cache"] == 20 * 1024 * 4096 * batch
    assert short["sent_bytes_per_device"] == long["sent_bytes_per_device"]
    assert short["sent_bytes_per_device"] < short["memory"]["weights"] / 100
    assert long["memory"]["activations"] < long["memory"]["kv_cache"] / 100


def test_rules_that_duplicate_the_cache_are_reported(decode_70b):
    report = decode_70b(mesh="tp=16", rules="heads=tp,kv_heads=tp,mlp=tp")
    assert report["memory"]["kv_cache"] == 40 * 1024 * 4096
    assert any("the cache is duplicated: 2 devices" in note for note in report["notes"])


def test_a_window_bounds_the_cache(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model", "mistral")
    sizes = {
        meshwright.explain(model, mode="decode", length=n)["memory"]["kv_cache"]
        for n in (64, 2**20)
    }
    assert sizes == {2 * 2 * 2 * 5 * 8 * 4}


def test_prefill_makes_the_last_logits_only(meshwright, tmp_path):
    model = write_folder(tmp_path / "8b", LLAMA_3_8B)
    report = meshwright.explain(model, mode="prefill", length="128k")
    assert report["memory"]["activations"] < 62.6 * 2**30 / 8
