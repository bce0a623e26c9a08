"""Real models, exported by their own frameworks, match those frameworks on a sharded mesh."""

import numpy as np
import pytest

pytestmark = pytest.mark.peers


def expect_close(got, expected, attentions):
    (output,) = got.outputs.values()
    error = np.abs(output - expected).max() / np.abs(expected).max()
    print(f"error {error:.1e} of the largest logit")
    assert error < 1e-4
    assert [each["form"] for each in got.stats["attention"]] == ["ring"] * attentions


def through_onnx(meshwright, model, inputs):
    import torch

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *tensors):
            return self.model(**dict(zip(inputs, tensors, strict=True)), use_cache=False).logits

    path, tensors = meshwright.path(".onnx"), tuple(map(torch.from_numpy, inputs.values()))
    torch.onnx.export(Logits().eval(), tensors, path, input_names=list(inputs))
    with torch.no_grad():
        expected = Logits()(*tensors).numpy()
    return meshwright.run(path, inputs=inputs, mesh="tp=2,sp=2", attention="ring"), expected


def test_gpt2_through_onnx(meshwright):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    inputs = {"input_ids": np.random.default_rng(0).integers(50257, size=(1, 200))}
    expect_close(*through_onnx(meshwright, model, inputs), attentions=12)


def test_whisper_through_onnx(meshwright):
    from transformers import WhisperForConditionalGeneration

    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    random = np.random.default_rng(0)
    inputs = {
        "input_features": random.standard_normal((1, 80, 3000), np.float32) / 2,
        "decoder_input_ids": random.integers(50000, size=(1, 24)),
    }
    expect_close(*through_onnx(meshwright, model, inputs), attentions=12)


def test_a_flax_decoder(meshwright):
    import flax.linen as nn
    import jax

    class Decoder(nn.Module):
        @nn.compact
        def __call__(self, ids):
            embed = nn.Embed(101, 48)
            x, mask = embed(ids), nn.make_causal_mask(ids)
            for _ in range(3):
                x += nn.MultiHeadDotProductAttention(6)(nn.LayerNorm()(x), mask=mask)
                x += nn.Dense(48)(nn.gelu(nn.Dense(192)(nn.LayerNorm()(x))))
            return embed.attend(nn.RMSNorm()(x))

    ids = np.random.default_rng(0).integers(101, size=(2, 70), dtype=np.int32)
    arguments = (Decoder().init(jax.random.key(0), ids), ids)
    apply = jax.jit(Decoder().apply)
    inputs = {f"arg{index}": x for index, x in enumerate(jax.tree.leaves(arguments))}
    text = apply.lower(*arguments).as_text()
    got = meshwright.run(text, inputs=inputs, mesh="fsdp=2,tp=2,sp=2", attention="ring")
    expect_close(got, np.asarray(apply(*arguments)), attentions=3)
