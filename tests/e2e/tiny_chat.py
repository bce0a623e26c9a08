"""A tiny chat model, and what its template makes of a conversation."""

import json

from tiny_models import tiny_model
from tiny_tokenizers import train_tokenizer

TEMPLATE = (
    "{% for m in messages %}"
    "{% if m.role not in ['system', 'user', 'assistant'] %}"
    "{{ raise_exception('no such role') }}{% endif %}"
    "{{ bos_token + m.role + '\\n' + m.content + eos_token + '\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token + 'assistant\\n' }}{% endif %}"
)
END = 2


def chat_model(folder, family="llama", template=TEMPLATE, **fields):
    """Gives the tokenizer, having written it and the model into `folder`."""
    tokenizer = train_tokenizer("smollm2")
    fields = {"vocab_size": tokenizer.get_vocab_size(), "eos_token_id": END} | fields
    tiny_model(folder, family, **fields)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return tokenizer


def turns(*contents):
    """Of a user and an assistant, by turns."""
    return [{"role": ("user", "assistant")[n % 2], "content": x} for n, x in enumerate(contents)]


def spell(messages):
    return "".join(f"<s>{each['role']}\n{each['content']}</s>\n" for each in messages)


def labelled(tokenizer, messages):
    """The row of one conversation, whose labels are the answers and their end tokens."""
    ids, labels = [], []
    for each in messages:
        pieces = f"<s>{each['role']}\n", f"{each['content']}</s>", "\n"
        for piece, is_content in zip(pieces, (False, True, False), strict=True):
            tokens = tokenizer.encode(piece).ids
            ids += tokens
            labels += tokens if is_content and each["role"] == "assistant" else [-100] * len(tokens)
    return {"input_ids": [ids], "labels": [labels]}
