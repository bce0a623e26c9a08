"""Answers the requests of the native side, a line of JSON for each."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Request = dict[str, Any]
#: The columns of a table that say anything about its text.
COLUMNS = "text", "messages", "prompt", "completion", "tools"


def _render(first: Request) -> Iterator[Request]:
    from .templates import ChatTemplate, RefusedError

    try:
        template = ChatTemplate(Path(first["folder"]), first["templates"], first["special_tokens"])
    except RefusedError as error:
        yield {"refusal": str(error)}
        return
    yield {}
    for request in map(json.loads, sys.stdin):
        messages, now = request["messages"], request["now"]
        try:
            if "first" not in request:
                yield {"text": template.render(messages, True, now)}
                continue
            text, answers = template.find_answers(messages, request["first"], now, request["tools"])
            yield {
                "text": text,
                "answers": [[len(text[:at].encode()) for at in span] for span in answers],
            }
        except RefusedError as error:
            yield {"refusal": str(error)}


def _read_parquet(path: str) -> Iterator[Request]:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(path)
        names = table.schema_arrow.names
        if not (columns := [name for name in names if name in COLUMNS]):
            raise ValueError(f"it has no column text, messages or prompt, only {', '.join(names)}")
        for batch in table.iter_batches(256, columns=columns):
            yield {"rows": [json.dumps(row, default=str) for row in batch.to_pylist()]}
            if not sys.stdin.readline():
                return
        yield {}
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        yield {"refusal": f"{path}: cannot be read as Parquet: {error}"}


def _download(name: str, patterns: list[str]) -> Iterator[Request]:
    import huggingface_hub

    try:
        huggingface_hub.snapshot_download(name, allow_patterns=patterns)
        yield {}
    except (OSError, ValueError) as error:
        yield {"refusal": f"'{name}' is not a file or a folder, and cannot be downloaded: {error}"}


def _answers_to(first: Request) -> Iterator[Request]:
    if "download" in first:
        return _download(first["download"], first["patterns"])
    return _read_parquet(first["parquet"]) if "parquet" in first else _render(first)


def serve() -> None:
    print("{}", flush=True)
    if line := sys.stdin.readline():
        for answer in _answers_to(json.loads(line)):
            print(json.dumps(answer), flush=True)
