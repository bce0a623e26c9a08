"""generation_config.json means what it does to transformers, or a note says what is left out."""

import json

import numpy as np
import pytest
from generation import generate, left_padded
from tiny_models import tiny_model

PROMPTS, COUNT = left_padded([11, 2, 7]), 12


@pytest.fixture
def free(meshwright, model):
    """The tokens that follow the prompts under no settings."""
    return generate(meshwright, model, PROMPTS, COUNT)[0]


@pytest.fixture
def under(meshwright, model):
    def run(settings, **options):
        (model / "generation_config.json").write_text(json.dumps(settings))
        return generate(meshwright, model, PROMPTS, COUNT, **options)

    return run


def test_the_penalty_and_the_bans_apply_to_the_logits_of_a_whole_pass(
    meshwright, model, free, under
):
    banned, first = free[:, 1].tolist(), free[:, 0].tolist()
    settings = {"suppress_tokens": banned, "begin_suppress_tokens": first}
    tokens, _ = under(settings | {"repetition_penalty": 1.7}, mesh="tp=2")
    for ids, mask, new in zip(PROMPTS["input_ids"], PROMPTS["attention_mask"], tokens, strict=True):
        row, start = np.concatenate([ids[mask], new]), mask.sum()
        logits = meshwright.run(model, inputs={"input_ids": row[None]})["logits"][0].copy()
        for place in range(start, len(row)):
            own, seen = logits[place - 1], np.unique(row[:place])
            own[seen] = np.where(own[seen] < 0, own[seen] * 1.7, own[seen] / 1.7)
            own[banned + (first if place == start else [])] = -np.inf
            assert own.argmax() == row[place]


def test_flags_replace_the_settings(free, under):
    assert (under({"repetition_penalty": 3})[0] != free).any()
    np.testing.assert_array_equal(under({"repetition_penalty": 3}, repetition_penalty=1)[0], free)
    np.testing.assert_array_equal(
        under({}, repetition_penalty=3)[0], under({"repetition_penalty": 3})[0]
    )


def test_no_end_token_comes_too_early(free, under):
    end = int(free[1, 2])
    place = free[1].tolist().index(end)

    def ends_there(options=None, **settings):
        return under({"eos_token_id": end} | settings, **options or {})[0][1, place] == end

    assert ends_there(min_new_tokens=place) and not ends_there(min_new_tokens=place + 1)
    assert ends_there(min_length=2 + place) and not ends_there(min_length=3 + place)
    assert ends_there({"min_new_tokens": 0}, min_new_tokens=COUNT)


def test_its_end_tokens_replace_those_of_the_config(meshwright, model, free, under):
    tiny_model(model, eos_token_id=free[:, 0].tolist())
    assert generate(meshwright, model, PROMPTS, COUNT)[0].shape == (3, 1)
    np.testing.assert_array_equal(under({"eos_token_id": 1000})[0], free)
    tokens, stats = under({})
    np.testing.assert_array_equal(tokens, free)
    assert "has no eos_token_id" in stats["notes"][0]


def test_what_is_not_followed_is_named(free, under):
    quiet = {"num_beams": 1, "max_length": 5, "use_cache": True, "top_p": 0.5, "stop_strings": None}
    assert (
        under(quiet | {"transformers_version": "5", "_from_model_config": True})[1]["notes"] == []
    )

    asked = {"do_sample": True, "temperature": 0.6, "min_p": 0.1, "num_beams": 4, "novelty": 2}
    tokens, stats = under(asked)
    np.testing.assert_array_equal(tokens, free)
    sampling, others = stats["notes"]
    assert "asks for sampling (min_p = 0.1, temperature = 0.6)" in sampling
    assert others.endswith("are not followed: novelty = 2, num_beams = 4")
    (note,) = under(asked, temperature=0.6)[1]["notes"]
    assert note.endswith("are not followed: min_p = 0.1, novelty = 2, num_beams = 4")


@pytest.mark.parametrize(
    ("settings", "status", "message"),
    [
        ({"repetition_penalty": 0}, 2, "'repetition_penalty' must be a number above 0, but is 0"),
        ({"suppress_tokens": ["a"]}, 2, "'suppress_tokens' must be an integer or a list"),
        ({"min_new_tokens": 1.5}, 2, "'min_new_tokens' must be an integer"),
        ({"suppress_tokens": list(range(61))}, 1, "leave no token"),
    ],
)
def test_bad_settings_are_refused(meshwright, model, tmp_path, settings, status, message):
    (model / "generation_config.json").write_text(json.dumps(settings))
    files = {"inputs": PROMPTS, "outputs": tmp_path / "out"}
    meshwright.fails("generate", model, max_new_tokens=1, status=status, match=message, **files)


@pytest.mark.peers
def test_the_tokens_are_those_of_transformers(model, free, under):
    import torch
    from transformers import AutoModelForCausalLM

    ends = {"eos_token_id": free[:2, 2].tolist(), "pad_token_id": 0}
    cases = [
        {"repetition_penalty": 1.3},
        {"repetition_penalty": 0.5, "no_repeat_ngram_size": 2},
        {"suppress_tokens": free[:, 1].tolist(), "begin_suppress_tokens": free[:, 0].tolist()},
        ends,
        ends | {"min_new_tokens": 5},
        ends | {"min_length": 8},
    ]
    for settings in cases:
        tokens, stats = under(settings)
        peer = AutoModelForCausalLM.from_pretrained(model)
        for index, (ids, mask) in enumerate(zip(*PROMPTS.values(), strict=True)):
            row = peer.generate(torch.tensor(ids[mask])[None], max_new_tokens=COUNT)[
                0, mask.sum() :
            ]
            assert tokens[index, : len(row)].tolist() == row.tolist(), settings
            assert stats["rows"][index]["new_tokens"] == len(row)
