"""Published models give the logits of transformers. They are downloaded if they are not cached."""

from pydoc_data.topics import topics

import numpy as np
import pytest

pytestmark = pytest.mark.peers


@pytest.fixture(
    scope="module",
    params=[
        ("openai-community/gpt2", 1024),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 4096),
        ("EleutherAI/pythia-70m", 2048),
    ],
    ids=["gpt2", "SmolLM2", "pythia"],
)
def published(request):
    """A model's name, some tokens, and their logits in f32."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name, length = request.param
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    # Prose. On random tokens a few positions of SmolLM2 magnify any rounding a hundredfold.
    prose = " ".join(" ".join(topics.values()).split())[:40000]
    ids = np.array([AutoTokenizer.from_pretrained(name).encode(prose)[:length]])
    with torch.no_grad():
        return name, ids, model(torch.from_numpy(ids), use_cache=False).logits.numpy()


@pytest.mark.parametrize(
    ("mesh", "form"), [(None, "auto"), ("tp=2", "auto"), ("tp=2,sp=2", "auto"), ("sp=4", "ring")]
)
def test_the_logits_are_those_of_transformers(meshwright, published, mesh, form):
    name, ids, expected = published
    done = meshwright.run(name, inputs={"input_ids": ids}, dtype="f32", mesh=mesh, attention=form)
    error = np.abs(done["logits"] - expected).max() / np.abs(expected).max()
    print(f"{name} on {mesh}: error {error:.1e} of the largest logit")
    assert error < 1e-4
