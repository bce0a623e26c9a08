"""transformers' decoders, unchanged, follow their own loss curves under `torch.optim`."""

import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.peers

SIZES = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "max_position_embeddings": 2**14,
}
GROUPED = {"num_key_value_heads": 2}
WINDOWS = GROUPED | {
    "head_dim": 8,
    "sliding_window": 12,
    "layer_types": ["sliding_attention", "full_attention"],
}
ROUTED = {"num_experts_per_tok": 2}
FAMILIES = {
    "llama": GROUPED,
    "qwen3": GROUPED | {"head_dim": 8},
    "gemma3_text": WINDOWS,
    "phi3": GROUPED,
    "gpt_neox": {},
    "mixtral": GROUPED | ROUTED | {"num_local_experts": 4},
    "qwen3_moe": GROUPED | ROUTED | {"num_experts": 4, "moe_intermediate_size": 16},
    "gpt_oss": WINDOWS | ROUTED | {"num_local_experts": 4},
    # Meshwright has no file for these.
    "cohere": GROUPED,
    "granite": GROUPED,
    "starcoder2": GROUPED,
    "stablelm": GROUPED,
    "olmoe": GROUPED | ROUTED | {"num_experts": 4},
}


def model_of(family):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILIES[family])
    return transformers.AutoModelForCausalLM.from_config(config).train()


def packed(length):
    tokens = torch.randint(64, (1, length), generator=torch.Generator().manual_seed(1))
    positions = torch.arange(length)[None] % 19
    labels = tokens.masked_fill(positions == 0, -100)
    return {"input_ids": tokens, "position_ids": positions, "labels": labels, "use_cache": False}


def curve(model, run):
    optimizer, losses = torch.optim.AdamW(model.parameters(), 3e-3), []
    for _ in range(4):
        optimizer.zero_grad()
        (loss := run(**packed(48)).loss).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("family", FAMILIES)
def test_a_decoder_follows_its_loss_curve_in_linear_memory(mw, family):
    first = model_of(family)
    theirs = copy.deepcopy(first)
    wanted = curve(theirs, theirs)
    assert wanted[-1] < wanted[0] - 0.01
    for mesh in "sp=4", "tp=2,sp=2":
        model = copy.deepcopy(first)
        ours = mw.jit(model, mesh=mesh, attention="ring", grad=True)
        assert curve(model, ours) == pytest.approx(wanted, rel=2e-5)
    short, long = (mw.explain(first, packed(x), mesh="sp=4", grad=True) for x in (4096, 16384))
    assert long["peak_bytes_per_device"] < 4.2 * short["peak_bytes_per_device"]


def test_padding_a_cache_and_torch_compile(mw):
    model, tokens = model_of("llama").eval(), torch.randint(64, (2, 24))
    inputs = {
        "input_ids": tokens,
        "attention_mask": (torch.arange(24) >= torch.tensor([[0], [5]])).long(),
    }
    wanted = model(**inputs)
    compiled = torch.compile(model, backend="meshwright", options={"mesh": "sp=2"})
    for run in mw.jit(model, mesh="sp=2", attention="ring"), compiled:
        got = run(**inputs)
        torch.testing.assert_close(got.logits[:, 5:], wanted.logits[:, 5:])
        torch.testing.assert_close(*(x.past_key_values.layers[0].keys for x in (got, wanted)))
