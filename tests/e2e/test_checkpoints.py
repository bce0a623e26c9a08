"""Checkpoints as they are found in the wild, loaded onto a mesh.

tests/unit/huggingface has the many spellings of a config, against results from transformers.
"""

import json

import numpy as np
import pytest
from command import write_tensors
from tiny_models import random_tokens, tiny_config, tiny_weights, write_folder
from training import train

INPUTS = {"input_ids": random_tokens(1, 9)}


@pytest.fixture
def logits(meshwright):
    return lambda model: meshwright.run(model, inputs=INPUTS, mesh="tp=2")["logits"]


def write_shards(folder, config, weights):
    """Two shards, each of which also holds stale copies of the other's weights, and strays."""
    stale = tiny_weights(config, seed=1)
    write_folder(folder, config, stale)
    write_tensors(folder / "consolidated.safetensors", stale)
    files = {name: f"shard-{number % 2}.safetensors" for number, name in enumerate(weights)}
    for file in set(files.values()):
        write_tensors(folder / file, stale | {n: weights[n] for n in files if files[n] == file})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def test_the_index_decides(logits, tmp_path):
    config = tiny_config()
    weights = tiny_weights(config)
    np.testing.assert_array_equal(
        logits(write_shards(tmp_path / "shards", config, weights)),
        logits(write_folder(tmp_path / "single", config, weights)),
    )


def test_a_missing_shard_is_named(meshwright, tmp_path):
    model = write_shards(tmp_path / "m", tiny_config(), tiny_weights(tiny_config()))
    (model / "shard-1.safetensors").unlink()
    meshwright.fails("run", model, match=r"shard-1\.safetensors")


def test_a_missing_weight_is_never_random(meshwright, tmp_path):
    weights = tiny_weights(tiny_config(tie_word_embeddings=True))
    model = write_folder(tmp_path / "m", tiny_config(), weights)
    meshwright.fails("run", model, match=r"no weight 'lm_head\.weight'")


def test_a_weight_of_another_shape_is_named(meshwright, tmp_path):
    model = write_folder(tmp_path / "m", tiny_config(head_dim=6), tiny_weights(tiny_config()))
    meshwright.fails("run", model, match=r"layers\.0\.self_attn\.q_proj\.weight.*\[32, 32\]")


def test_two_spellings_of_theta_must_agree(meshwright, tmp_path):
    config = tiny_config(rope_theta=50, rope_parameters={"rope_theta": 500})
    meshwright.fails("explain", write_folder(tmp_path / "m", config), match="conflicts")


@pytest.mark.parametrize("claim", [{}, {"torch_dtype": "bfloat16"}, {"dtype": "float32"}])
def test_the_files_decide_the_type(meshwright, tmp_path, claim):
    config = tiny_config(**claim)
    halves = {name: weight.astype(np.float16) for name, weight in tiny_weights(config).items()}
    report = meshwright.explain(write_folder(tmp_path / "m", config, halves))
    assert report["dtype"] == "f16"
    assert report["memory"]["weights"] == sum(weight.nbytes for weight in halves.values())


def test_heads_need_not_add_up_to_the_width(meshwright, tmp_path):
    scaling = {"rope_type": "yarn", "factor": 4.0}
    config = tiny_config(hidden_size=40, head_dim=8, rope_scaling=scaling)
    model = write_folder(tmp_path / "m", config, tiny_weights(config))
    assert meshwright.check(model, inputs=INPUTS, mesh="fsdp=3,tp=2")["passed"]


def test_the_prefix_and_buffers_of_gpt2_change_nothing(logits, tmp_path):
    config = tiny_config("gpt2")
    weights = tiny_weights(config)
    bare = {name.removeprefix("transformer."): weight for name, weight in weights.items()}
    bare["h.0.attn.bias"] = np.tri(256, dtype=bool)[None, None]
    bare["h.0.attn.masked_bias"] = np.float32(-1e4)
    np.testing.assert_array_equal(
        logits(write_folder(tmp_path / "bare", config, bare)),
        logits(write_folder(tmp_path / "prefixed", config, weights)),
    )


def test_tensors_that_are_left_over_get_a_note_and_may_have_any_type(meshwright, logits, tmp_path):
    config = tiny_config(tie_word_embeddings=True)
    weights = tiny_weights(config)
    plain = write_folder(tmp_path / "plain", config, weights)
    redundant = {
        "lm_head.weight": weights["model.embed_tokens.weight"],
        "model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(4, "f4"),
    }
    extra = {"tower.scale": np.zeros(3, "i1"), "tower.weight": np.arange(4, dtype="f2")}
    model = write_folder(tmp_path / "model", config, weights | redundant | extra)
    file = model / "model.safetensors"
    file.write_bytes(file.read_bytes().replace(b'"I8"', b'"F4"', 1))

    np.testing.assert_array_equal(logits(model), logits(plain))
    assert meshwright.explain(plain)["notes"] == []
    (note,) = meshwright.explain(model)["notes"]
    assert "does not use 2 of the tensors" in note and note.endswith("tower.scale, tower.weight")
    saved = train(meshwright, model, inputs=INPUTS, steps=1).weights
    assert saved.keys() - weights.keys() == {"tower.weight"}
    np.testing.assert_array_equal(saved["tower.weight"], extra["tower.weight"], strict=True)
