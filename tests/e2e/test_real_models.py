"""Published models give the logits of transformers. They are downloaded if they are not cached."""

from pydoc_data.topics import topics

import numpy as np
import pytest
from generation import generate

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


@pytest.fixture(scope="module")
def experts():
    """A mixture of experts: its name, some tokens, their logits, and the tokens that follow."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "ibm-granite/granite-3.1-1b-a400m-instruct"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prose = " ".join(topics["compound"].split())
    ids = AutoTokenizer.from_pretrained(name)(prose, return_tensors="pt").input_ids[:, :256]
    with torch.no_grad():
        logits = model(ids, use_cache=False).logits
    text = model.generate(ids, max_new_tokens=24, do_sample=False)
    return name, ids.numpy(), logits.numpy(), text[:, 256:].numpy()


@pytest.mark.parametrize("mesh", [None, "ep=2"])
def test_experts_give_the_logits_and_the_text_of_transformers(meshwright, experts, mesh):
    name, ids, logits, text = experts
    inputs, options = {"input_ids": ids}, {"dtype": "f32", "mesh": mesh}
    done = meshwright.run(name, inputs=inputs, **options)
    assert np.abs(done["logits"] - logits).max() < 1e-4 * np.abs(logits).max()
    np.testing.assert_array_equal(generate(meshwright, name, inputs, 24, **options)[0], text)
