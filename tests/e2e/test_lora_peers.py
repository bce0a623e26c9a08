"""Adapters pass both ways with PEFT, and narrow checkpoints mean the same to transformers."""

import numpy as np
import pytest
from tiny_models import FAMILIES, random_tokens, tiny_model
from tiny_narrow import narrow_model
from training import train

pytestmark = pytest.mark.peers

IDS = random_tokens(4, 12)
INPUTS = {"input_ids": IDS}


def load(folder, **options):
    import torch
    from transformers import AutoModelForCausalLM

    options |= {
        "dtype": torch.float32,
        "attn_implementation": "eager",
        "experts_implementation": "eager",
    }
    return AutoModelForCausalLM.from_pretrained(folder, **options).eval()


def assert_logits_of(theirs, run):
    import torch

    with torch.no_grad():
        expected = theirs(input_ids=torch.from_numpy(IDS), use_cache=False).logits.numpy()
    np.testing.assert_allclose(run["logits"], expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("family", FAMILIES)
def test_peft_loads_our_adapter(meshwright, tmp_path, family):
    from peft import PeftModel

    model = tiny_model(tmp_path / "model", family)
    folder = train(
        meshwright, model, inputs=INPUTS, batch=4, steps=3, lr=1e-2, lora_rank=3, lora_alpha=6
    ).folder
    assert_logits_of(
        PeftModel.from_pretrained(load(model), folder),
        meshwright.run(model, inputs=INPUTS, adapter=folder),
    )


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        *[(family, {"target_modules": "all-linear"}) for family in FAMILIES],
        (
            "llama",
            {"use_rslora": True, "rank_pattern": {"v_proj": 5}, "alpha_pattern": {"q_proj": 1}},
        ),
        ("llama", {"layers_to_transform": [1]}),
        ("gpt_oss", {"target_modules": ["q_proj"], "target_parameters": ["experts.gate_up_proj"]}),
        (
            "qwen3_moe",
            {
                "target_modules": [],
                "target_parameters": ["experts.gate_up_proj", "experts.down_proj"],
            },
        ),
    ],
    ids=str,
)
def test_an_adapter_of_peft_loads_and_merges(meshwright, tmp_path, family, settings):
    import torch
    from peft import LoraConfig, get_peft_model

    model, adapter = tiny_model(tmp_path / "model", family), tmp_path / "adapter"
    torch.manual_seed(0)
    theirs = get_peft_model(
        load(model), LoraConfig(r=3, lora_alpha=2, init_lora_weights=False, **settings)
    )
    theirs.save_pretrained(adapter)
    got = meshwright.run(model, inputs=INPUTS, adapter=adapter, mesh="tp=2")
    assert_logits_of(theirs, got)
    meshwright("merge", model, adapter=adapter, o=tmp_path / "merged")
    assert_logits_of(load(tmp_path / "merged"), got)


@pytest.mark.parametrize(
    ("family", "sizes"),
    [("qwen3", {"hidden_size": 48, "intermediate_size": 96, "head_dim": 12}), ("gpt_oss", {})],
)
def test_narrow_checkpoints_give_the_logits_of_those_that_transformers_widens(
    meshwright, tmp_path, family, sizes
):
    narrow, _ = narrow_model(tmp_path, family, **sizes)
    assert_logits_of(
        load(narrow).float(), meshwright.run(narrow, inputs=INPUTS, mesh="fsdp=3,tp=2", dtype="f32")
    )
