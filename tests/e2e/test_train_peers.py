"""Training follows PyTorch, and transformers loads what it saves. It downloads GPT-2."""

import numpy as np
import pytest
from training import train

pytestmark = pytest.mark.peers

NAME, STEPS, BATCH, LENGTH = "openai-community/gpt2", 6, 2, 32
RATE, WARMUP, DECAY, CLIP = 1e-4, 2, 0.1, 1.0


@pytest.fixture(scope="module")
def pytorch_run():
    """Rows of real text, PyTorch's loss and gradient norm at each step, and its loss after them."""
    import pydoc_data.topics

    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, get_cosine_schedule_with_warmup

    text = pydoc_data.topics.topics["exceptions"]
    tokens = AutoTokenizer.from_pretrained(NAME)(text).input_ids[: STEPS * BATCH * LENGTH]
    rows = torch.tensor(tokens).reshape(STEPS * BATCH, LENGTH)
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval()
    groups = [
        {"params": [each for each in model.parameters() if each.ndim > 1], "weight_decay": DECAY},
        {"params": [each for each in model.parameters() if each.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=RATE)
    schedule = get_cosine_schedule_with_warmup(optimizer, WARMUP, STEPS)
    losses, norms = [], []
    for batch in rows.split(BATCH):
        loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP).item())
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return rows, losses, norms, loss_of(model, rows[:BATCH])


def loss_of(model, batch):
    import torch

    with torch.no_grad():
        return model(batch, labels=batch, use_cache=False).loss.item()


@pytest.mark.parametrize("mesh", ["fsdp=2", "sp=2"])
def test_gpt2_follows_the_loss_curve_of_pytorch(meshwright, pytorch_run, mesh):
    from transformers import AutoModelForCausalLM

    rows, losses, norms, final_loss = pytorch_run
    options = {"lr": RATE, "warmup": WARMUP, "schedule": "cosine", "weight_decay": DECAY}
    options |= {"clip": CLIP, "batch": BATCH, "steps": STEPS, "no_shuffle": True}
    got = train(meshwright, NAME, inputs={"input_ids": rows.numpy()}, mesh=mesh, **options)
    print(f"{mesh}: the losses are off by {np.abs(np.divide(got['loss'], losses) - 1).max():.1e}")
    assert got["loss"] == pytest.approx(losses, rel=1e-4)
    assert got["gradient_norm"] == pytest.approx(norms, rel=2e-3)

    tuned, report = AutoModelForCausalLM.from_pretrained(got.folder, output_loading_info=True)
    assert not any(report.values())
    assert final_loss < losses[0] - 0.1
    assert loss_of(tuned, rows[:BATCH]) == pytest.approx(final_loss, rel=1e-4)
