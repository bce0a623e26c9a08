"""tokenizer_config.json changes a tokenizer as it does in transformers."""

import json

import pytest
from tiny_models import tiny_config
from tiny_tokenizers import (
    SPECIAL,
    awkward_texts,
    read_lines,
    train_tokenizer,
    without_second_start,
    write_lines,
)

NAMES = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
LLAMA = NAMES | {"tokenizer_class": "LlamaTokenizer"}


def write_folder(folder, kind, config, model_type="llama"):
    tokenizer = train_tokenizer(kind)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "config.json").write_text(json.dumps(tiny_config() | {"model_type": model_type}))
    return tokenizer


def added(first_id, *tokens):
    """An `added_tokens_decoder` of the special tokens, and of these from `first_id` on."""
    special = [{"content": each, "special": True, "normalized": False} for each in SPECIAL]
    return {"added_tokens_decoder": dict(enumerate(special)) | dict(enumerate(tokens, first_id))}


@pytest.fixture
def tokenize(meshwright, tmp_path):
    def run(*texts):
        prompts = write_lines(tmp_path / "texts.jsonl", texts)
        lines = read_lines(meshwright("tokenize", tmp_path, prompt_file=prompts).stdout)
        return [line["tokens"] for line in lines]

    return run


@pytest.mark.parametrize(
    ("settings", "text", "spelt"),
    [
        ({}, " the class", "<s>▁the▁class"),
        ({}, "the</s>class", "<s>▁the</s>class"),
        ({}, "<s>the", "<s>the"),
        ({"legacy": True}, "the</s>class", "<s>▁the</s>▁class"),
        ({"add_prefix_space": False}, "the class", "<s>the▁class"),
        ({"tokenizer_class": "PreTrainedTokenizerFast"}, " the", "<s>▁▁the"),
    ],
)
def test_where_llama_puts_a_space(tokenize, tmp_path, settings, text, spelt):
    library = write_folder(tmp_path, "llama2", LLAMA | settings)
    assert "".join(map(library.id_to_token, tokenize(text)[0])) == spelt


def test_a_byte_level_tokenizer_can_add_a_space(tokenize, tmp_path):
    config = {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}
    library = write_folder(tmp_path, "gpt2", config)
    assert tokenize("the", " the") == [library.encode(" the").ids] * 2


def test_tokens_that_only_the_config_has_are_found(tokenize, tmp_path):
    size = train_tokenizer("llama3").get_vocab_size()
    config = added(size, {"content": "<tool>", "rstrip": True}) | {"pad_token": "<pad>"}
    library = write_folder(tmp_path, "llama3", config)
    assert tokenize("<tool>  the<pad>") == [[1, size, library.token_to_id("the"), size + 1]]


def test_a_damaged_config_is_refused(meshwright, tmp_path):
    write_folder(tmp_path, "llama2", {"added_tokens_decoder": {"3": {"text": "a"}}})
    meshwright.fails("tokenize", tmp_path, prompt="a", match="tokenizer_config.json: .*'content'")


@pytest.mark.peers
@pytest.mark.parametrize(
    ("kind", "model_type", "config"),
    [
        ("llama2", "llama", LLAMA),
        ("llama2", "llama", LLAMA | {"legacy": True, "add_bos_token": False}),
        ("llama2", "llama", LLAMA | {"add_prefix_space": False}),
        ("llama2", "llama", LLAMA | added(700, {"content": "==", "lstrip": True})),
        ("llama2", "phi3", LLAMA | {"additional_special_tokens": ["WE'LL"]}),
        ("mistral", "mistral", LLAMA | {"legacy": True}),
        ("llama3", "llama", LLAMA | {"split_special_tokens": True}),
        ("gemma", "gemma2", NAMES | {"tokenizer_class": "GemmaTokenizer"}),
        ("olmo2", "olmo2", NAMES | {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}),
        ("gpt2", "gpt2", NAMES | {"add_prefix_space": True}),
    ],
)
def test_the_tokens_are_those_of_transformers(tokenize, tmp_path, kind, model_type, config):
    from transformers import AutoTokenizer

    write_folder(tmp_path, kind, config, model_type)
    peer, texts = AutoTokenizer.from_pretrained(tmp_path), awkward_texts(1000, SPECIAL)
    for text, tokens in zip(texts, tokenize(*texts), strict=True):
        assert tokens == without_second_start(peer(text).input_ids, peer("").input_ids), ascii(text)


@pytest.mark.peers
@pytest.mark.parametrize("name", ["openai-community/gpt2", "EleutherAI/pythia-70m"])
def test_published_tokenizers_give_the_tokens_of_transformers(meshwright, tmp_path, name):
    from transformers import AutoTokenizer

    peer = AutoTokenizer.from_pretrained(name)
    texts = awkward_texts(5000, peer.all_special_tokens)
    done = meshwright("tokenize", name, prompt_file=write_lines(tmp_path / "texts.jsonl", texts))
    for text, line in zip(texts, read_lines(done.stdout), strict=True):
        wanted = without_second_start(peer(text).input_ids, peer("").input_ids)
        assert line["tokens"] == wanted, ascii(text)
