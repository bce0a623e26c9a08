"""Files of text, in the forms in which people have them, give the same rows."""

import gzip
import json
import sys
from pydoc_data.topics import topics

import pytest
from tiny_chat import chat_model
from tiny_tokenizers import write_lines

DOCUMENTS = ["the class of café", "Objects\nisn't {x}", "7 == 2024 你好世界"]
RECORDS = [{"text": text, "id": number} for number, text in enumerate(DOCUMENTS)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
ARRAY = json.dumps(RECORDS, indent=2, ensure_ascii=False)
DEEP = b"[" * 10**6 + b"]" * 10**6


@pytest.fixture
def folder(tmp_path):
    chat_model(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def evaluate(meshwright, folder):
    def of(data, **options):
        options = {"length": 16} | options
        return meshwright.evaluate(folder, data=data, **options)

    return of


@pytest.fixture
def clean(evaluate, tmp_path):
    return evaluate(write_lines(tmp_path / "clean.jsonl", DOCUMENTS))


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("lines.json", LINES.encode()),
        ("windows.JSONL", ("\n" + LINES + "\n").replace("\n", "\r\n").encode("utf-8-sig")),
        ("array.json", ARRAY.encode("utf-8-sig")),
        ("lines.jsonl.gz", gzip.compress(LINES.rstrip().encode(), mtime=0)),
        ("array.json.gz", gzip.compress(ARRAY.encode(), mtime=0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_form_gives_the_clean_result(evaluate, clean, tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    assert evaluate(tmp_path / name) == clean


def test_several_files_are_read_in_their_order(meshwright, evaluate, clean):
    assert evaluate([write_lines(meshwright.path(".jsonl"), [x]) for x in DOCUMENTS]) == clean


def test_parquet_is_read_by_pyarrow(meshwright, folder, evaluate, clean, tmp_path, monkeypatch):
    import pyarrow.parquet

    path = tmp_path / "rows.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), path, row_group_size=2)
    monkeypatch.delenv("MESHWRIGHT_PYTHON", raising=False)
    meshwright.fails("eval", folder, data=path, match="pyarrow.*python -m meshwright")
    monkeypatch.setenv("MESHWRIGHT_PYTHON", sys.executable)
    assert evaluate(path) == clean
    pyarrow.parquet.write_table(pyarrow.table({"content": DOCUMENTS}), path)
    meshwright.fails("eval", folder, data=path, match="no column text.*only content")


@pytest.mark.parametrize(
    ("name", "contents", "reason"),
    [
        ("a.jsonl", LINES.encode() + b'\n{"text": "cut', "line 5 is not JSON"),
        ("a.jsonl", LINES.encode() + b'{"content": "x"}', "line 4 is neither"),
        ("a.jsonl", LINES.encode() + b'{"text": "\xff"}', "line 4.* UTF-8"),
        ("a.json", b'["the", 3]', "record 2 is neither"),
        ("a.json", ARRAY.encode()[:-9], "is not JSON"),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)[:-20], "cannot be read"),
        ("a.jsonl", b"\n", "holds no text"),
        ("a.jsonl", b'{"messages": ' + DEEP + b"}", "line 1: .*nested more than 100 deep"),
        ("a.json", DEEP, ".*nested more than 100 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_named_before_training(meshwright, folder, own_cache, name, contents, reason):
    path = folder / name
    path.write_bytes(contents)
    options = {"data": path, "steps": 1, "o": meshwright.path()}
    meshwright.fails("train", folder, match=f"{name}: {reason}", **options)
    assert not list(own_cache.glob("corpora/*"))


def test_a_long_file_is_tokenized_in_parts_as_it_would_be_whole(evaluate, tmp_path):
    text = topics["specialnames"] + topics["compound"] + topics["types"]
    (tmp_path / "book.txt").write_text(text)
    options = {"length": 256, "batch": 64, "no_cache": True}
    whole = evaluate(write_lines(tmp_path / "book.jsonl", [text]), threads=1, **options)
    assert len(text) > 2**17
    assert evaluate(tmp_path / "book.txt", threads=3, **options) == whole


def test_text_is_tokenized_once_until_it_changes(evaluate, clean, tmp_path, own_cache):
    data, (cached,) = tmp_path / "clean.jsonl", own_cache.glob("corpora/*")
    before = cached.stat().st_ino
    assert evaluate(data) == clean
    assert cached.stat().st_ino == before
    cached.write_bytes(cached.read_bytes()[:-5])
    assert evaluate(data) == clean
    assert evaluate(write_lines(data, DOCUMENTS[:2]))["targets"] < clean["targets"]
