"""Training follows PyTorch and optax, and transformers loads what it saves. It downloads GPT-2."""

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


def test_a_flax_loss_follows_the_curve_of_optax_and_resumes_on_another_mesh(meshwright):
    import flax.linen as nn
    import jax
    import optax

    class Decoder(nn.Module):
        @nn.compact
        def __call__(self, tokens):
            x = nn.Embed(61, 32)(tokens)
            for _ in range(2):
                attention = nn.MultiHeadDotProductAttention(4, use_bias=False)
                x += attention(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
                x += nn.Dense(32)(nn.gelu(nn.Dense(96)(nn.LayerNorm()(x))))
            return nn.Dense(61)(nn.LayerNorm()(x))

    def loss(params, tokens, labels):
        logits = Decoder().apply(params, tokens)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    steps, batch = 20, 4
    rows = (np.arange(65) * np.arange(1, steps * batch + 1)[:, None] % 61).astype("i4")
    tokens, labels = rows[:, :-1], rows[:, 1:]
    params = Decoder().init(jax.random.key(0), tokens[:batch])
    exported = jax.jit(loss, keep_unused=True).lower(params, tokens[:batch], labels[:batch])
    weights = {f"arg{index}": leaf for index, leaf in enumerate(jax.tree.leaves(params))}

    schedule = optax.warmup_cosine_decay_schedule(0, 0.01, WARMUP, steps)
    matrices = jax.tree.map(lambda leaf: leaf.ndim > 1, params)
    optimizer = optax.chain(
        optax.clip_by_global_norm(CLIP), optax.adamw(schedule, weight_decay=DECAY, mask=matrices)
    )

    @jax.jit
    def step(params, state, *data):
        value, gradients = jax.value_and_grad(loss)(params, *data)
        updates, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, updates), state, value

    state, losses = optimizer.init(params), []
    for data in zip(np.split(tokens, steps), np.split(labels, steps), strict=True):
        params, state, value = step(params, state, *data)
        losses.append(float(value))

    text = exported.as_text(debug_info=True)
    options = {"weights": weights, "inputs": {"tokens": tokens, "labels": labels}, "lr": 0.01}
    options |= {"name": ["tokens=tokens", "labels=labels"], "no_shuffle": True}
    options |= {"warmup": WARMUP, "weight_decay": DECAY, "clip": CLIP}
    # The rate is the same under any schedule until the warm-up has ended.
    first = train(meshwright, text, steps=WARMUP + 1, mesh="tp=2,sp=2", attention="ring", **options)
    options |= {"o": first.folder, "resume": True, "schedule": "cosine"}
    rest = train(meshwright, text, steps=steps, mesh="dp=2,fsdp=2", **options)
    got = first["loss"] + rest["loss"]
    print(f"the losses are off by {np.abs(np.divide(got, losses) - 1).max():.1e}")
    assert got == pytest.approx(losses, rel=1e-4)
    assert losses[-1] < losses[0] - 0.1
