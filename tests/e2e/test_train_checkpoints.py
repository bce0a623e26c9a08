"""What `train` saves, and that no kill, full disk or change of mesh spoils it."""

import contextlib
import json
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors
from command import TIMEOUT_SECONDS, read_tensors
from tiny_models import random_tokens, tiny_config, tiny_model, tiny_weights, write_folder
from training import read_log, train

FORMAT_1 = Path(__file__).parent / "checkpoint-format-1"

RUN = {"inputs": {"input_ids": random_tokens(7, 8)}, "batch": 2, "lr": 0.01, "seed": 5}


@pytest.fixture
def model(tmp_path):
    return tiny_model(tmp_path / "model", num_hidden_layers=1)


def saved_step(folder):
    with safetensors.safe_open(folder / "model.safetensors", "numpy") as weights:
        return int(weights.metadata()["meshwright_step"])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def running(meshwright, model, until_step, **options):
    """A run that has logged that step, and is killed at the end if it is still going."""
    words = meshwright.words("train", model, **options)
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while len(read_log(options["log"])) < until_step:
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.002)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_no_step_exports_the_same_bits(meshwright, tmp_path, family):
    config = tiny_config(family)
    weights = {
        name.removeprefix("transformer."): each.astype(np.float16) if each.ndim > 1 else each
        for name, each in tiny_weights(config).items()
    }
    model = write_folder(tmp_path / "model", config, weights)
    (model / "tokenizer.json").write_text("{}")
    got = train(meshwright, model, steps=0, mesh="tp=2", **RUN)
    assert got.weights.keys() == weights.keys()
    for name, each in got.weights.items():
        assert (each.shape, each.tobytes()) == (weights[name].shape, weights[name].tobytes())
    for name in ["config.json", "tokenizer.json"]:
        assert (got.folder / name).read_bytes() == (model / name).read_bytes()


def test_a_run_resumes_on_another_mesh_with_its_master_weights(meshwright, tmp_path):
    """The stored weights are f16, so the losses agree only if the unrounded ones are restored."""
    config = tiny_config(num_hidden_layers=1)
    weights = {name: each.astype(np.float16) for name, each in tiny_weights(config).items()}
    model = write_folder(tmp_path / "model", config, weights)
    options = RUN | {"dtype": "f32", "dropout": 0.1, "warmup": 5, "clip": 1}
    unbroken = train(meshwright, model, steps=8, **options)
    options |= {"o": tmp_path / "out", "log": tmp_path / "log.jsonl"}
    train(meshwright, model, steps=3, mesh="fsdp=2", **options)
    resumed = train(meshwright, model, steps=8, mesh="tp=2", accumulate=2, resume=True, **options)
    assert resumed["step"] == unbroken["step"]
    assert resumed["loss"] == pytest.approx(unbroken["loss"], rel=3e-6)
    assert {each.dtype for each in resumed.weights.values()} == {np.dtype("f2")}


def test_kills_and_signals_leave_a_checkpoint_that_goes_on_to_the_same_bits(
    meshwright, model, tmp_path
):
    """Every step is saved, which takes longer than the step, so most kills come during a save."""
    folder, log = tmp_path / "out", tmp_path / "log.jsonl"
    options = RUN | {"o": folder, "log": log, "steps": 10**6, "save_every": 1}
    moments = random.Random(0)
    for attempt in range(5):
        until = len(read_log(log)) + 3
        with running(meshwright, model, until, resume=attempt > 0, **options):
            time.sleep(moments.uniform(0, 0.02))
        step = saved_step(folder)
        assert len(read_log(log)) - step in (0, 1)
        read_tensors(folder / "model.safetensors")
        read_tensors(folder / "meshwright-state" / f"step-{step}.safetensors")

    options |= {"save_every": 10**6, "resume": True}
    for stop in [signal.SIGTERM, signal.SIGINT]:
        with running(meshwright, model, len(read_log(log)) + 2, **options) as process:
            meshwright.fails("train", model, match="another training run is using", **options)
            process.send_signal(stop)
            assert process.wait(TIMEOUT_SECONDS) == 128 + stop
        assert saved_step(folder) == len(read_log(log))

    # A closed terminal sends SIGHUP.
    with running(meshwright, model, len(read_log(log)) + 2, **options) as process:
        before = saved_step(folder)
        process.send_signal(signal.SIGHUP)
        while saved_step(folder) == before or len(read_log(log)) < saved_step(folder) + 2:
            assert process.poll() is None
            time.sleep(0.01)

    steps = saved_step(folder) + 2
    resumed = train(meshwright, model, **options | {"steps": steps})
    unbroken = train(meshwright, model, steps=steps, **RUN)
    assert resumed["loss"] == unbroken["loss"]
    assert sorted(contents(folder).values()) == sorted(contents(unbroken.folder).values())


def test_a_disk_that_fills_leaves_the_last_checkpoint_whole(meshwright, model, tmp_path):
    """A limit on the size of files stands in for the disk: writes past it fail in the same way."""
    folder = train(meshwright, model, steps=1, **RUN).folder
    before = contents(folder)
    limit = (folder / "meshwright-state" / "step-1.safetensors").stat().st_size - 1

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    words = meshwright.words("train", model, o=folder, steps=2, resume=True, **RUN)
    done = subprocess.run(words, capture_output=True, text=True, preexec_fn=limit_files)
    assert done.returncode == 1
    assert "step 2 is not saved" in done.stderr and "still that of step 1" in done.stderr
    assert contents(folder) == before


def test_what_cannot_be_resumed_is_refused_and_left_alone(meshwright, model, tmp_path):
    folder = train(meshwright, model, steps=2, **RUN).folder
    before = contents(folder)

    def refuses(match, model=model, **changes):
        options = RUN | {"o": folder, "steps": 3, "resume": True} | changes
        meshwright.fails("train", model, match=match, **options)

    refuses("already holds a checkpoint; pass --resume", resume=False)
    refuses("holds files that training did not write", o=model, resume=False)
    refuses("nothing to resume", o=tmp_path / "elsewhere")
    refuses("has taken 2 steps", steps=1)
    refuses("--seed was 5, and is now 6", seed=6)
    refuses("it read 7 rows of 8 tokens", inputs={"input_ids": random_tokens(7, 8, seed=1)})
    refuses("config.json differs", model=tiny_model(tmp_path / "deeper"))
    assert contents(folder) == before

    state = folder / "meshwright-state" / "step-2.safetensors"
    state.write_bytes(before[state][:-1])
    refuses("step-2.safetensors")
    record = state.with_suffix(".json")
    record.write_text(json.dumps(json.loads(before[record]) | {"format": 2}))
    refuses("has format 2")
    for count in ("format", "steps"):
        record.write_text(json.dumps(json.loads(before[record]) | {count: 2.0**63}))
        refuses(f"is damaged: '{count}' is out of range")


def test_a_checkpoint_of_format_1_resumes(meshwright, tmp_path):
    """The folder is never made again. `unbroken.jsonl` is the log of a run that did not stop."""
    folder = shutil.copytree(FORMAT_1, tmp_path / "out")
    options = {"batch": 2, "lr": 0.01, "seed": 5, "dropout": 0.1, "dtype": "f32", "steps": 8}
    rows = {"input_ids": np.arange(30).reshape(5, 6) * 7 % 11}
    got = train(meshwright, folder, o=folder, inputs=rows, resume=True, **options)
    expected = read_log(FORMAT_1 / "unbroken.jsonl")[3:]
    assert got["step"] == [line["step"] for line in expected] == [4, 5, 6, 7, 8]
    assert got["loss"] == pytest.approx([line["loss"] for line in expected], rel=1e-5)
