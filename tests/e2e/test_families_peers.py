"""Each field of each family's configuration class is honoured, or is refused by name."""

import dataclasses
import subprocess

import numpy as np
import pytest
from command import read_tensors
from generation import generate
from tiny_models import FAMILIES, long_rope, random_tokens, tiny_config, tiny_model, write_folder

pytestmark = pytest.mark.peers

IDS = random_tokens(2, 14)
# PyTorch's grouped matmul refuses the tiny models' odd widths.
EAGER = {"attn_implementation": "eager", "experts_implementation": "eager"}

# Other values for the fields whose type does not suggest one.
OTHER_VALUES = {
    "activation_function": ["relu", "mish"],
    "hidden_act": ["gelu", "mish"],
    "hidden_activation": ["silu", "mish"],
    "head_dim": [16],
    "num_key_value_heads": [1],
    "num_attention_heads": [2],
    "n_head": [2],
    "n_inner": [20],
    "max_window_layers": [1],
    "sliding_window": [3],
    "pad_token_id": [int(IDS[0, 3])],
    "original_max_position_embeddings": [8],
    "use_bidirectional_attention": [True],
    "attn_logit_softcapping": [1.5, None],
    "final_logit_softcapping": [1.5, None],
    "rope_parameters": [
        {"rope_type": "default", "rope_theta": 30.0},
        {"rope_type": "default", "partial_rotary_factor": 0.5},
        {"rope_type": "linear", "factor": 4.0},
        {"rope_type": "yarn", "factor": 4.0},
        {"rope_type": "proportional", "partial_rotary_factor": 0.5},
        {
            "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 30.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 7.0},
        },
    ],
}
# Older spellings, which the classes take without listing them.
OLDER_FIELDS = {
    "rope_theta": [30.0],
    "rope_local_base_freq": [7.0],
    "rope_scaling": [{"rope_type": "linear", "factor": 4.0}],
    "rotary_emb_base": [30.0],
    "rotary_pct": [1.0],
    "partial_rotary_factor": [0.5],
    "sliding_window_pattern": [2],
    "is_causal": [False],
}


def variations(family):
    """Pairs of a field and another value for it."""
    from transformers import AutoConfig

    fields = tiny_config(family)
    config = AutoConfig.for_model(**fields)
    known = OTHER_VALUES | {
        "layer_types": [["full_attention"] + ["sliding_attention"] * (config.num_hidden_layers - 1)]
    }
    for field in dataclasses.fields(config):
        value = getattr(config, field.name, None)
        if field.name in known:
            yield from ((field.name, other) for other in known[field.name])
        elif isinstance(value, bool):
            yield field.name, not value
        elif isinstance(value, int):
            yield field.name, 2 * value + (value == 0)
        elif isinstance(value, float):
            yield field.name, 0.3
    yield from ((name, value) for name, values in OLDER_FIELDS.items() for value in values)


def load_random(folder):
    """Transformers' model of the folder's config, whose random weights are saved there."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    text = (folder / "config.json").read_text()
    config = AutoConfig.from_pretrained(folder)
    model = AutoModelForCausalLM.from_config(config, **EAGER).eval()
    torch.manual_seed(0)
    with torch.no_grad():
        for weight in model.parameters():
            weight.normal_(0.5 * (weight.dim() == 1), 0.2)
    model.save_pretrained(folder)
    (folder / "config.json").write_text(text)
    return model


def logits_of(model, **inputs):
    import torch

    inputs = {name: torch.from_numpy(value) for name, value in inputs.items()}
    with torch.no_grad():
        return model(**inputs, use_cache=False, return_dict=True).logits.numpy()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_setting_is_honoured_or_refused_by_name(meshwright, family):
    base = tiny_config(family) | ({"use_sliding_window": True} if "qwen" in family else {})
    honoured, wrong = 0, []
    for name, value in variations(family):
        folder = write_folder(meshwright.path(), base | {name: value})
        try:
            expected = logits_of(load_random(folder), input_ids=IDS)
        except Exception:  # Transformers refuses a setting with any kind of exception.
            continue
        words = meshwright.words("run", folder, inputs={"input_ids": IDS}, outputs=folder / "out")
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode != 0:
            if done.returncode != 2 or name not in done.stderr:
                wrong.append((name, value, done.stderr))
        elif np.allclose(read_tensors(folder / "out")["logits"], expected, atol=2e-4):
            honoured += 1
        else:
            wrong.append((name, value, "other logits"))
    assert not wrong
    assert honoured > 20


@pytest.mark.parametrize("positions", [[5, 6, 7, 8, 9, 2, 3, 4, 5, 5, 6, 0, 1, 2], range(3, 17)])
@pytest.mark.parametrize("family", ["gemma3_text", "phi3"])
def test_positions_mean_what_they_mean_to_transformers(meshwright, tmp_path, family, positions):
    fields = long_rope(pairs=3, length=12) if family == "phi3" else {}
    model = load_random(write_folder(tmp_path, tiny_config(family, **fields)))
    inputs = {"input_ids": IDS, "position_ids": np.array([positions] * 2)}
    done = meshwright.run(tmp_path, inputs=inputs, mesh="sp=3")
    np.testing.assert_allclose(done["logits"], logits_of(model, **inputs), atol=2e-4)


@pytest.mark.parametrize("prompt", [6, 14])
def test_a_long_rope_generates_as_in_transformers(meshwright, tmp_path, prompt):
    import torch

    model = load_random(write_folder(tmp_path, tiny_config("phi3", **long_rope(3, length=10))))
    ids = IDS[:, :prompt]
    mask = torch.ones(ids.shape, dtype=torch.int64)
    expected = model.generate(torch.from_numpy(ids), attention_mask=mask, max_new_tokens=12)
    tokens, _ = generate(meshwright, tmp_path, {"input_ids": ids}, 12, prefill_chunk=4)
    np.testing.assert_array_equal(tokens, expected[:, prompt:])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_tiny_models_have_the_tensors_that_transformers_expects(meshwright, tmp_path, family):
    from transformers import AutoModelForCausalLM

    folder = tiny_model(tmp_path / "model", family)
    model = AutoModelForCausalLM.from_pretrained(folder, **EAGER)
    logits = meshwright.run(folder, inputs={"input_ids": IDS})["logits"]
    np.testing.assert_allclose(logits, logits_of(model, input_ids=IDS), atol=2e-4)


def test_a_saved_multimodal_model_gives_its_logits_for_text(meshwright, tmp_path):
    from transformers import Gemma3Config, Gemma3ForConditionalGeneration

    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 1, "image_size": 16, "patch_size": 4}
    text = tiny_config("gemma3_text", initializer_range=0.2)
    config = Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    model = Gemma3ForConditionalGeneration(config).eval()
    model.save_pretrained(tmp_path / "model")
    logits = meshwright.run(tmp_path / "model", inputs={"input_ids": IDS})["logits"]
    np.testing.assert_allclose(logits, logits_of(model, input_ids=IDS), atol=2e-4)
