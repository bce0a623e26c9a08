"""Runs `meshwright train`, and reads what it leaves."""

import json
from dataclasses import dataclass
from pathlib import Path

from command import read_tensors


def read_log(path):
    """The whole lines of a log, which may still be growing."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def read_state(folder):
    """The optimizer's tensors, in a folder in which no save was cut short."""
    (file,) = (folder / "meshwright-state").glob("*.safetensors")
    return read_tensors(file)


@dataclass
class Training:
    folder: Path
    log: list
    stats: dict
    stderr: str

    def __getitem__(self, key):
        """That key of each step."""
        return [line[key] for line in self.log]

    @property
    def weights(self):
        return read_tensors(self.folder / "model.safetensors")

    @property
    def state(self):
        return read_state(self.folder)


def train(meshwright, model, **options):
    options = {"o": meshwright.path(), "log": meshwright.path(".jsonl")} | options
    stats = meshwright.path(".json")
    done = meshwright("train", model, stats=stats, **options)
    log = read_log(options["log"])
    return Training(options["o"], log, json.loads(stats.read_text()), done.stderr)
