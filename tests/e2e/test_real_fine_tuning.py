"""SmolLM2 chats as in transformers, trains as in PEFT, and loses little when narrowed."""

import json
import subprocess
import time
from pydoc_data.topics import topics

import numpy as np
import pytest
from tiny_chat import turns
from tiny_tokenizers import write_lines
from training import read_log, train

pytestmark = [pytest.mark.peers, pytest.mark.usefixtures("with_python")]

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS, RATE = 6, 1e-3


def load():
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)


@pytest.fixture(scope="module")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(NAME)


def evaluate(meshwright, model=NAME, **options):
    return meshwright.evaluate(model, dtype="f32", **options)


def test_the_chat_loss_and_the_answer_are_those_of_transformers(meshwright, tokenizer):
    import torch

    def tokens(messages, asks):
        return tokenizer.apply_chat_template(messages, add_generation_prompt=asks).input_ids

    model, messages = load(), turns("What is 2 + 2?", "It is 4.", "And in French?", "C'est quatre.")
    ids = torch.tensor([tokens(messages, False)])
    labels = torch.full_like(ids, -100)
    for turn in 1, 3:
        # The template ends a turn with a line break, after the end token.
        answer = slice(
            len(tokens(messages[:turn], True)), len(tokens(messages[: turn + 1], False)) - 1
        )
        labels[0, answer] = ids[0, answer]
    got = evaluate(
        meshwright,
        data=write_lines(meshwright.path(".jsonl"), [{"messages": messages}]),
        length=128,
    )
    assert got["targets"] == (labels >= 0).sum()
    assert got["loss"] == pytest.approx(model(ids, labels=labels).loss.item(), rel=1e-4)

    asked = tokens(messages[:1], True)
    expected = model.generate(torch.tensor([asked]), max_new_tokens=40, do_sample=False)[
        0, len(asked) :
    ]
    options = {"chat": True, "max_new_tokens": 40, "dtype": "f32", "json": True}
    done = meshwright("generate", NAME, prompt=messages[0]["content"], **options)
    assert json.loads(done.stdout)["tokens"] == expected.tolist()


@pytest.fixture(scope="module")
def peft_run(tokenizer, tmp_path_factory):
    """The rows, the adapter that PEFT starts from, and its losses."""
    import torch
    from peft import LoraConfig, get_peft_model

    rows = torch.tensor(tokenizer(topics["exceptions"]).input_ids[: STEPS * 48]).reshape(
        STEPS, 1, 48
    )
    torch.manual_seed(0)
    model = get_peft_model(load(), LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"))
    model.save_pretrained(start := tmp_path_factory.mktemp("adapter"))
    optimizer, losses = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0), []
    for row in rows:
        loss = model(row, labels=row).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return {"input_ids": rows[:, 0].numpy()}, start, losses


@pytest.mark.parametrize("mesh", [None, "tp=3,sp=2"])
def test_lora_follows_the_loss_curve_of_peft_across_a_kill(meshwright, peft_run, mesh):
    inputs, start, losses = peft_run
    options = {
        "inputs": inputs,
        "adapter": start,
        "mesh": mesh,
        "dtype": "f32",
        "lr": RATE,
        "no_shuffle": True,
    }
    options |= {
        "o": meshwright.path(),
        "log": meshwright.path(".jsonl"),
        "steps": STEPS,
        "save_every": 1,
    }
    with subprocess.Popen(meshwright.words("train", NAME, **options)) as process:
        while len(read_log(options["log"])) < 2:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert len(read_log(options["log"])) < STEPS
    assert train(meshwright, NAME, resume=True, **options)["loss"] == pytest.approx(
        losses, rel=1e-4
    )


def test_narrowing_raises_the_perplexity_less_than_q4_0_does(meshwright, tokenizer, tmp_path):
    import gguf
    import torch

    # As llama-quantize does it, which keeps this model's tied embedding in 8 bits.
    model = load()
    for name, weight in model.named_parameters():
        if weight.ndim == 2:
            kind = gguf.GGMLQuantizationType["Q8_0" if "embed" in name else "Q4_0"]
            weight.data = torch.from_numpy(
                gguf.dequantize(gguf.quantize(weight.data.numpy(), kind), kind)
            )
    model.save_pretrained(tmp_path / "q4_0")
    tokens = tokenizer(topics["compound"] + topics["types"]).input_ids
    inputs = {"input_ids": np.reshape(tokens[: 16 * 512], (16, 512))}
    plain, int8, int4 = (
        evaluate(meshwright, inputs=inputs, quantize=kind)["perplexity"]
        for kind in (None, "int8", "int4")
    )
    q4_0 = evaluate(meshwright, tmp_path / "q4_0", inputs=inputs)["perplexity"]
    print(f"perplexity {plain:.3f}; int8 {int8:.3f}; int4 {int4:.3f}; Q4_0 {q4_0:.3f}")
    assert int8 < 1.01 * plain
    assert int4 <= q4_0
