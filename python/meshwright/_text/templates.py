"""A model's chat template, rendered as transformers renders it."""

import json
import os.path
import re
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

Message = dict[str, Any]
#: Transformers finds the answers by these tags. Here they need only render what is between them.
GENERATION_TAG = re.compile(r"(\{%[-+]?)\s*(end)?generation\s*([-+]?%\})")


class RefusedError(Exception):
    """What is wrong with a conversation, or with the template."""


def _refuse(reason: str) -> NoReturn:
    raise RefusedError(f"the chat template refuses it: {reason}")


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _content(token: object) -> object:
    return token["content"] if isinstance(token, dict) else token


def _text_of(message: Message) -> str:
    """The end of what a message says, which the template may have trimmed."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content[-1:] if isinstance(part, dict))
    return str(content).rpartition("</think>")[2].strip()


def _common_start(one: str, other: str) -> str:
    return os.path.commonprefix([one, other])  # noqa: RUF071 (these are not paths)


def _checked(messages: object) -> list[Message]:
    if not isinstance(messages, list) or not all(
        isinstance(each, dict) and "role" in each for each in messages
    ):
        raise RefusedError(
            'its messages must be a list of objects, each with a "role" and its "content"'
        )
    # A table has a null for each field that only some messages have.
    return [
        {key: value for key, value in each.items() if value is not None or key == "content"}
        for each in messages
    ]


class ChatTemplate:
    def __init__(self, folder: Path, sources: dict[str, str], special_tokens: list[str]) -> None:
        config = _read_json(folder / "special_tokens_map.json") | _read_json(
            folder / "tokenizer_config.json"
        )
        self._tokens = {
            name: _content(token)
            for name, token in config.items()
            if name.endswith("_token") and token
        }
        self._closing = re.compile(rf"\s*(?:{'|'.join(map(re.escape, special_tokens)) or '(?!)'})")
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _refuse

        def plain(tag: re.Match[str]) -> str:
            return f"{tag[1]} {'endif' if tag[2] else 'if true'} {tag[3]}"

        try:
            self._templates = {
                name: environment.from_string(GENERATION_TAG.sub(plain, source))
                for name, source in sources.items()
            }
        except TemplateError as error:
            raise RefusedError(f"{folder}: its chat template is not Jinja: {error}") from None

    def render(self, messages: object, asks: bool, now: float, tools: object = None) -> str:
        """If it `asks`, the text ends where the assistant's answer would begin."""
        template = self._templates[
            "tool_use" if tools and "tool_use" in self._templates else "default"
        ]
        variables = {
            "messages": _checked(messages),
            "tools": tools,
            "documents": None,
            "add_generation_prompt": asks,
        }
        try:
            return template.render(
                self._tokens | variables, strftime_now=datetime.fromtimestamp(now).strftime
            )
        except (TemplateError, TypeError, ValueError, LookupError) as error:
            raise RefusedError(f"the chat template fails on it: {error}") from None

    def find_answers(
        self, messages: object, first: int, now: float, tools: object
    ) -> tuple[str, list[tuple[int, int]]]:
        """The whole text, and where each assistant's turn from message `first` on is in it.

        A turn begins where the text parts from the one that asks for it. Some templates write
        earlier turns otherwise than the last, so its end is sought after its own words.
        """
        turns = _checked(messages)
        text = self.render(turns, False, now, tools)
        answers: list[tuple[int, int]] = []
        for number, turn in enumerate(turns):
            if turn["role"] != "assistant" or number < max(first, 1):
                continue
            start = len(_common_start(text, self.render(turns[:number], True, now, tools)))
            words = _text_of(turn)
            found = -1 if turn.get("tool_calls") else text.find(words, start)
            if found >= 0 and (closing := self._closing.match(text, found + len(words))):
                end = closing.end()
            else:
                through = self.render(turns[: number + 1], False, now, tools)
                end = len(_common_start(text, through).rstrip())
            if end <= start or (answers and start < answers[-1][1]):
                raise RefusedError(
                    f"message {number + 1} cannot be found in what the chat template writes"
                )
            answers.append((start, end))
        if not answers:
            raise RefusedError(
                'it has no answer, which is a message with the role "assistant" after another'
            )
        return text, answers
