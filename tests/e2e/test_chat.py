"""Conversations, in training and in generation, under the model's own template."""

import json
import subprocess

import numpy as np
import pytest
from command import TIMEOUT_SECONDS
from tiny_chat import chat_model, labelled, spell, turns
from tiny_tokenizers import read_lines, write_lines
from training import train

pytestmark = pytest.mark.usefixtures("with_python")

CONVERSATIONS = [
    turns("the class of", "Objects isn't"),
    [{"role": "system", "content": "café"}, *turns("x_1 ==", "3.14159", "WE'LL", "你好世界 the")],
    turns("7", "the the the class"),
]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


@pytest.fixture(autouse=True)
def tokenizer(folder):
    return chat_model(folder)


def as_data(meshwright, conversations):
    return write_lines(meshwright.path(".jsonl"), [{"messages": each} for each in conversations])


@pytest.mark.parametrize(("mesh", "length"), [(None, 200), ("tp=2,sp=2", 90)])
def test_the_loss_is_that_of_the_answers_each_alone(meshwright, folder, tokenizer, mesh, length):
    rows = [labelled(tokenizer, each) for each in CONVERSATIONS]
    counts = [np.sum(np.not_equal(row["labels"], -100)) for row in rows]
    losses = [meshwright.run(folder, inputs=row)["loss"] for row in rows]
    data = as_data(meshwright, CONVERSATIONS)
    got = meshwright.evaluate(folder, data=data, length=length, mesh=mesh)
    assert got["targets"] == sum(counts)
    assert got["loss"] == pytest.approx(np.average(losses, weights=counts), rel=1e-5)


def test_training_packs_conversations_into_one_row(meshwright, folder):
    options = {"data": as_data(meshwright, CONVERSATIONS), "length": 200}
    expected, got = (
        meshwright.evaluate(folder, **options),
        train(meshwright, folder, steps=1, **options),
    )
    assert got["targets"] == [expected["targets"]]
    assert got["loss"] == pytest.approx([expected["loss"]], rel=1e-5)
    assert "chat_template" in (got.folder / "tokenizer_config.json").read_text()


def test_a_prompt_and_its_completion_are_one_exchange(meshwright, folder):
    messages = CONVERSATIONS[0]
    expected = meshwright.evaluate(folder, data=as_data(meshwright, [messages]), length=64)
    for prompt, completion in [[x["content"] for x in messages], [messages[:1], messages[1:]]]:
        data = write_lines(
            meshwright.path(".jsonl"), [{"prompt": prompt, "completion": completion}]
        )
        assert meshwright.evaluate(folder, data=data, length=64) == expected


def test_without_a_template_the_completion_follows_the_prompt(meshwright, tmp_path):
    tokenizer = chat_model(tmp_path / "base", template=None)
    data = write_lines(meshwright.path(".jsonl"), [{"prompt": "the class", "completion": " of x"}])
    got = meshwright.evaluate(tmp_path / "base", data=data, length=32)
    assert got["targets"] == len(tokenizer.encode(" of x").ids) + 1
    data = as_data(meshwright, CONVERSATIONS)
    meshwright.fails("eval", tmp_path / "base", data=data, match="has no chat template")


def test_a_conversation_is_never_split_in_silence(meshwright, folder):
    options = {"data": as_data(meshwright, CONVERSATIONS), "length": 48}
    meshwright.fails("eval", folder, match=r"line 2 has \d+ tokens.*--truncate", **options)
    assert "has cut 1 of" in meshwright("eval", folder, truncate=True, **options).stderr


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        (turns("the"), "it has no answer"),
        ([{"role": "judge", "content": "x"}, *turns("a", "b")], "no such role"),
        ([{"from": "human", "value": "x"}], 'each with a "role"'),
    ],
)
def test_a_bad_conversation_is_named_before_training(meshwright, folder, messages, reason):
    data, output = as_data(meshwright, [CONVERSATIONS[0], messages]), meshwright.path()
    options = {"data": data, "steps": 1, "o": output}
    meshwright.fails("train", folder, match=f"{data.name}: line 2: .*{reason}", **options)
    assert not (output / "model.safetensors").exists()


def continued(meshwright, folder, text, **options):
    done = meshwright("generate", folder, prompt=text, json=True, max_new_tokens=6, **options)
    return json.loads(done.stdout), done.stderr


def test_a_chat_prompt_is_a_turn_of_the_user(meshwright, folder):
    messages = [{"role": "system", "content": "café"}, *turns("the class")]
    expected, notes = continued(meshwright, folder, spell(messages) + "<s>assistant\n")
    assert continued(meshwright, folder, "the class", chat=True, system="café")[0] == expected
    assert "--chat" not in notes
    assert "pass --chat" in continued(meshwright, folder, "the class")[1]


def test_the_bare_program_says_where_to_get_jinja(meshwright, folder, monkeypatch):
    monkeypatch.delenv("MESHWRIGHT_PYTHON")
    meshwright.fails("generate", folder, chat=True, prompt="the", match="python -m meshwright")


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen3_5_text"])
def test_a_conversation_keeps_its_cache_between_turns(meshwright, tmp_path, family):
    folder, questions = tmp_path / family, ["the class", "of Objects", "x_1"]
    tokenizer = chat_model(folder, family)
    # Whole words spell the same tokens again when the answer becomes a part of the next prompt.
    words = [tokenizer.encode(word).ids[0] for word in (" the", " a", " of", " is", " in")]
    others = sorted(set(range(tokenizer.get_vocab_size())) - set(words))
    (folder / "generation_config.json").write_text(json.dumps({"suppress_tokens": others}))
    options = {"chat": True, "json": True, "max_new_tokens": 6, "mesh": "sp=2", "prefill_chunk": 8}
    done = subprocess.run(
        meshwright.words("generate", folder, **options),
        input="\n".join(questions),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert done.returncode == 0, done.stderr
    said = []
    for question, answer in zip(questions, read_lines(done.stdout), strict=True):
        prompt = spell(turns(*said, question)) + "<s>assistant\n"
        assert answer["tokens"] == continued(meshwright, folder, prompt)[0]["tokens"]
        assert (answer["prefilled"] < len(tokenizer.encode(prompt).ids)) == bool(said)
        said += question, answer["text"]


def test_python_chats_and_evaluates(meshwright, mw, folder, monkeypatch):
    files = [as_data(meshwright, [each]) for each in CONVERSATIONS]
    loss = meshwright.evaluate(folder, data=files, length=200)
    answer = continued(meshwright, folder, "the", chat=True)[0]["text"]
    monkeypatch.delenv("MESHWRIGHT_PYTHON")
    assert mw.evaluate(folder, data=files, length=200) == loss
    assert mw.generate(folder, "the", chat=True, max_new_tokens=6) == answer
