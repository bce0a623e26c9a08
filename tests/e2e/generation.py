"""Runs `meshwright generate`, and checks its tokens against a whole forward pass."""

import json

import numpy as np
from command import read_tensors
from tiny_models import random_tokens

LENGTHS = [11, 2, 7]


def left_padded(lengths):
    mask = np.arange(max(lengths)) >= max(lengths) - np.array(lengths)[:, None]
    return {"input_ids": random_tokens(*mask.shape) * mask, "attention_mask": mask}


def generate(meshwright, model, inputs, count, **options):
    outputs, stats = meshwright.path(), meshwright.path()
    files = {"inputs": inputs, "outputs": outputs, "stats": stats}
    meshwright("generate", model, max_new_tokens=count, **files, **options)
    return read_tensors(outputs)["tokens"], json.loads(stats.read_text())


def expect_greedy(meshwright, model, inputs, tokens):
    """One pass over the prompts and their continuations predicts each new token."""
    mask = np.concatenate([inputs["attention_mask"], np.ones_like(tokens, bool)], 1)
    whole = {
        "input_ids": np.concatenate([inputs["input_ids"], tokens], 1),
        "attention_mask": mask,
        "position_ids": np.maximum(mask.cumsum(1) - 1, 0),
    }
    logits = meshwright.run(model, inputs=whole)["logits"]
    np.testing.assert_array_equal(tokens, logits[:, -tokens.shape[1] - 1 : -1].argmax(2))
