"""Published models give the logits of transformers. They are downloaded if they are not cached."""

import numpy as np
import pytest

pytestmark = pytest.mark.peers


@pytest.fixture(
    scope="module",
    params=[("openai-community/gpt2", 1024), ("HuggingFaceTB/SmolLM2-135M-Instruct", 4096)],
    ids=["gpt2", "SmolLM2"],
)
def published(request):
    """A model's name, some tokens, and their logits in f32."""
    import torch
    from transformers import AutoModelForCausalLM

    name, length = request.param
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    ids = np.random.default_rng(0).integers(model.config.vocab_size, size=(1, length))
    with torch.no_grad():
        return name, ids, model(torch.from_numpy(ids), use_cache=False).logits.numpy()


@pytest.mark.parametrize(("mesh", "form"), [(None, "auto"), ("tp=2", "auto"), ("sp=4", "ring")])
def test_the_logits_are_those_of_transformers(meshwright, published, mesh, form):
    name, ids, expected = published
    done = meshwright.run(name, inputs={"input_ids": ids}, dtype="f32", mesh=mesh, attention=form)
    error = np.abs(done["logits"] - expected).max() / np.abs(expected).max()
    print(f"{name} on {mesh}: error {error:.1e} of the largest logit")
    assert error < 1e-4
