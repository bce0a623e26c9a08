"""Small tokenizers of each kind, trained by the `tokenizers` library, and awkward texts."""

import json
import random
from pydoc_data.topics import topics

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    processors,
    trainers,
)
from tokenizers import pre_tokenizers as splitters

KINDS = ["gpt2", "llama3", "qwen2", "smollm2", "llama2", "mistral", "gemma", "olmo2"]
SPECIAL = ["<unk>", "<s>", "</s>"]
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PIECES = [
    *["the", "class", "of", "Objects", "isn't", "WE'LL", "x_1", "==", "..."],
    *["7", "2024", "3.14159", "½", "٣٤"],
    *[
        "café",
        "cafe\u0301",
        "Ångström",
        "straße",
        "Привет",
        "你好世界",
        "こんにちは",
        "한국어",
        "\u1112\u1161",
    ],
    *["🙂", "👩‍👩‍👧", "🇸🇪", "\u2581", "\x00", "\x7f", "\u00ad", "\u180e", "\ufeff"],
    *[
        " ",
        " ",
        " ",
        "  ",
        "     ",
        "\n",
        "\n\n",
        "\r\n",
        "\t",
        "\u00a0",
        "\u3000",
        "\u0085",
        "\u2028",
    ],
]


def awkward_texts(count, special):
    dice = random.Random(0)
    pieces = [*PIECES, *special, special[0][:-1]]
    return ["".join(dice.choices(pieces, k=dice.randrange(1, 14))) for _ in range(count)]


def train_tokenizer(kind, size=700):
    falls_back = kind in ("llama2", "mistral", "gemma")
    tokenizer = Tokenizer(
        models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True)
        if falls_back
        else models.BPE(ignore_merges=kind == "llama3")
    )
    bytewise = splitters.ByteLevel(add_prefix_space=False, use_regex=kind in ("gpt2", "smollm2"))
    words = splitters.Split(Regex(WORDS), "isolated")
    tokenizer.pre_tokenizer = {
        "gpt2": bytewise,
        "smollm2": splitters.Sequence([splitters.Digits(individual_digits=True), bytewise]),
        "llama3": splitters.Sequence([words, bytewise]),
        "qwen2": splitters.Sequence([words, bytewise]),
        "olmo2": splitters.Sequence(
            [splitters.Split(Regex(WORDS), "removed", invert=True), bytewise]
        ),
        "gemma": splitters.Split(" ", "merged_with_previous"),
        "mistral": splitters.Metaspace(prepend_scheme="first", split=False),
    }.get(kind)
    tokenizer.normalizer = {
        "qwen2": normalizers.NFC(),
        "gemma": normalizers.Replace(" ", "▁"),
        "llama2": normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
    }.get(kind)
    tokenizer.decoder = (
        decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
        if falls_back
        else decoders.ByteLevel()
    )
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=SPECIAL + [f"<0x{byte:02X}>" for byte in range(256 * falls_back)],
        initial_alphabet=[] if falls_back else splitters.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([*topics["types"].splitlines(), *PIECES[:18] * 30], trainer)

    # The bytes belong to the vocabulary, and are not looked for in the text.
    file = json.loads(tokenizer.to_str())
    file["added_tokens"] = file["added_tokens"][: len(SPECIAL)]
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.add_tokens([AddedToken("2024", lstrip=True, rstrip=True, normalized=False)])
    if kind in ("llama2", "llama3", "mistral", "gemma"):
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 1)]
        )
    return tokenizer


def without_second_start(tokens, start):
    """The libraries put `start` before a text even if the text begins with it."""
    return tokens[len(start) :] if tokens[: 2 * len(start)] == 2 * start else tokens


def write_lines(path, texts):
    path.write_text("".join(json.dumps(text) + "\n" for text in texts))
    return path


def read_lines(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]
