"""Text in and out: the tokenizer against the `tokenizers` library, prompts, and documents."""

import json
import subprocess
import sys

import pytest
from command import EXAMPLES
from tiny_models import tiny_model
from tiny_tokenizers import (
    KINDS,
    SPECIAL,
    awkward_texts,
    read_lines,
    train_tokenizer,
    without_second_start,
    write_lines,
)
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from training import train


@pytest.mark.parametrize("kind", KINDS)
def test_tokens_and_texts_are_those_of_the_library(meshwright, tmp_path, kind):
    tokenizer, texts = train_tokenizer(kind), awkward_texts(2000, SPECIAL)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    prompts = write_lines(tmp_path / "texts.jsonl", texts)
    lines = read_lines(meshwright("tokenize", tmp_path, prompt_file=prompts).stdout)
    for text, line in zip(texts, lines, strict=True):
        wanted = without_second_start(tokenizer.encode(text).ids, tokenizer.encode("").ids)
        assert line["tokens"] == wanted, ascii(text)
        assert line["text"] == tokenizer.decode(line["tokens"]), ascii(text)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behaviour", ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_words_are_split_as_the_library_does(meshwright, tmp_path, behaviour, invert):
    """Each word is one token, so the tokens show every split."""
    texts = [*awkward_texts(200, SPECIAL), "1234567 ab12", "$12^ff\n^"]
    prompts = write_lines(tmp_path / "texts.jsonl", texts)
    for pattern in r"\p{N}{1,3}+", r"\s", r"e*", r"\h+|^.|\w$", r"[\p{L}&&[^a-m]]|(?i:SS)":
        split = pre_tokenizers.Split(Regex(pattern), behaviour, invert)
        words = [[word for word, _ in split.pre_tokenize_str(text)] for text in texts]
        ids = {word: index for index, word in enumerate(sorted(set().union(*words)))}
        tokenizer = Tokenizer(models.BPE(ids, [], ignore_merges=True))
        tokenizer.pre_tokenizer = split
        tokenizer.save(str(tmp_path / "tokenizer.json"))
        lines = read_lines(meshwright("tokenize", tmp_path, prompt_file=prompts).stdout)
        assert [line["tokens"] for line in lines] == [[ids[w] for w in row] for row in words], (
            pattern
        )


@pytest.fixture(scope="module")
def tokenizer():
    return train_tokenizer("gpt2", size=300)


@pytest.fixture
def model(tmp_path, tokenizer):
    sizes = {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 2048}
    folder = tiny_model(tmp_path / "model", eos_token_id=2, **sizes)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def test_streamed_text_is_that_of_the_same_prompt_in_a_batch(meshwright, model, tokenizer):
    """Random weights give stray bytes, which must come out as the library has them."""
    options = {"max_new_tokens": 60, "ignore_end_tokens": True}
    alone = meshwright("generate", model, prompt="héllo", **options)
    batch = meshwright(
        "generate", model, prompt=["a much longer one", "héllo"], mesh="sp=2", **options
    )
    row = read_lines(batch.stdout)[1]
    assert row["text"] == tokenizer.decode(row["tokens"])
    assert alone.stdout == (row["text"] + "\n").replace("\r\n", "\n").replace("\r", "\n")
    assert "first token after" in alone.stderr and "stopped at --max-new-tokens" in alone.stderr


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("prompt.txt", b"", "prompt.txt: is empty"),
        ("prompt.txt", b"caf\xe9", "not valid UTF-8 at byte 3"),
        ("prompts.jsonl", b'"a"\n{"prompt": ""}\n', "prompt 2 is empty"),
        ("prompts.jsonl", b'"a"\n\n{"txt": "b"}\n', 'line 3 is neither.*"text"'),
        ("prompts.jsonl", b"\n", "there is no prompt"),
    ],
)
def test_bad_prompts(meshwright, model, tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    meshwright.fails(
        "generate", model, prompt_file=tmp_path / name, max_new_tokens=1, match=message
    )


def test_a_tokenizer_of_another_kind_is_named(meshwright, model):
    (model / "tokenizer.json").write_text(json.dumps({"model": {"type": "Unigram"}}))
    meshwright.fails("tokenize", model, prompt="a", match="only BPE.*Unigram")


def test_packed_documents_have_the_loss_that_they_have_alone(
    meshwright, model, tokenizer, tmp_path
):
    documents = ["The first one.", "Another, of more words.", "Third"]
    data = tmp_path / "data.jsonl"
    lines = [json.dumps({"text": text}) for text in documents]
    data.write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(lines).encode())
    got = train(meshwright, model, data=data, length=64, steps=1, mesh="sp=2")

    rows = [[*tokenizer.encode(text).ids, 2] for text in documents]
    losses = [
        meshwright.run(model, inputs={"input_ids": [row], "labels": [row]})["loss"] for row in rows
    ]
    total = sum(loss * (len(row) - 1) for loss, row in zip(losses, rows, strict=True))
    assert got["targets"] == [sum(len(row) - 1 for row in rows)]
    assert got["loss"][0] == pytest.approx(total / got["targets"][0], rel=1e-5)


def test_the_needle_example_draws_its_grid(meshwright, model, tmp_path):
    script = EXAMPLES / "needle.py"
    words = [sys.executable, script, model, "--program", meshwright.program, "--lengths", "200,400"]
    words += ["--depths", "0,100", "--svg", tmp_path / "grid.svg", "--", "--mesh", "sp=2"]
    table = subprocess.check_output(words, text=True)
    assert table.split() == ["depth", "200", "400", "0%", "-", "-", "100%", "-", "-"]
    assert (tmp_path / "grid.svg").read_text().count("missed") == 4
