"""Jobs of several processes, under mpirun."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from command import MPIRUN, RING, TIMEOUT_SECONDS, read_tensors
from tiny_models import random_tokens, tiny_model
from training import read_log, train

pytestmark = pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")


@pytest.fixture(autouse=True)
def sends_wait_for_their_receives(monkeypatch):
    monkeypatch.setenv("MESHWRIGHT_SYNCHRONOUS_SENDS", "1")


def test_the_bits_depend_on_neither_processes_nor_threads(meshwright, model):
    inputs = {"input_ids": random_tokens(2, 37)}
    executable = meshwright.compile(model, mesh="fsdp=2,tp=2,sp=3", grad=True, inputs=inputs)
    options = {"weights": model, "inputs": inputs}
    alone = meshwright.runtime.run(executable, threads=1, **options)
    for processes, threads in (1, 36), (2, 12), (3, 1), (4, 1):
        ran = meshwright.runtime.processes(processes).run(executable, threads=threads, **options)
        np.testing.assert_equal(ran.outputs, alone.outputs)
        for key in "sent_bytes_per_device", "flops_per_device":
            assert ran.stats[key] == alone.stats[key]


@pytest.mark.parametrize("ring", [2, 3])
def test_large_rings_finish_beside_gathers_on_another_axis(meshwright, tmp_path, ring):
    wide = tiny_model(tmp_path / "wide", hidden_size=256, max_position_embeddings=2048)
    options = {"mesh": f"fsdp=2,sp={ring}", "attention": "ring", "batch": 2, "length": 1200}
    ran = meshwright.processes(2 * ring).run(wide, **options)
    np.testing.assert_equal(ran.outputs, meshwright.run(wide, **options).outputs)


def test_check_runs_with_its_baseline(meshwright, model):
    report = meshwright.processes(2).check(model, mesh="tp=2,sp=2", grad=True, length=16)
    assert report["passed"] and all("baseline_error" in each for each in report["results"])


def test_generate_gives_the_same_tokens(meshwright, model):
    options = {"mesh": "tp=2,sp=2", "inputs": {"input_ids": random_tokens(2, 9)}}
    files = [meshwright.path(".safetensors") for _ in range(2)]
    for program, file in zip((meshwright, meshwright.processes(4)), files, strict=True):
        program("generate", model, max_new_tokens=6, temperature=1, outputs=file, **options)
    np.testing.assert_equal(*map(read_tensors, files))


def test_a_wrong_number_of_processes_is_refused(meshwright):
    executable = meshwright.compile(RING, mesh="sp=4")
    cause = "4 devices, which 3 processes cannot share"
    meshwright.runtime.processes(3).fails("run", executable, match=cause)


def test_processes_with_different_programs_do_not_start(meshwright):
    first, second = (meshwright.compile(RING, mesh="sp=2", block=block) for block in (16, 32))
    mpirun = [MPIRUN, "-n", 1, meshwright.runtime.program, first, ":", "-n", 1]
    meshwright.runtime.under(*mpirun).fails("run", second, match="process 1 has another program")


def children_of(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return sorted(int(word) for file in tasks for word in file.read_text().split())


@pytest.mark.parametrize(
    ("blow", "message"),
    [
        (signal.SIGKILL, "exited on signal 9"),
        (signal.SIGSTOP, "still waits for"),
        (signal.SIGTERM, "stopped, and saved step"),
    ],
)
def test_a_lost_rank_ends_the_job_and_training_resumes(meshwright, model, blow, message):
    options = {"mesh": "fsdp=2", "inputs": {"input_ids": random_tokens(8, 16)}, "batch": 4}
    kept = {"o": meshwright.path(), "log": meshwright.path(".jsonl"), "save_every": 2}
    words = meshwright.processes(2).words("train", model, steps="1M", timeout=5, **options, **kept)
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as job:
        while len(read_log(kept["log"])) < 4:
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.01)
        os.kill(children_of(job.pid)[-1], blow)
        said = job.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert job.returncode != 0 and message in said

    steps = len(read_log(kept["log"])) + 3
    resumed = train(meshwright.processes(2), model, steps=steps, resume=True, **options, **kept)
    unbroken = train(meshwright, model, steps=steps, **options)
    assert "resuming after step" in resumed.stderr
    assert resumed["loss"] == unbroken["loss"]
    np.testing.assert_equal(resumed.weights, unbroken.weights)


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


@contextmanager
def two_hosts():
    """Two network namespaces, joined by a cable. Gives their names and addresses."""
    hosts = {f"meshwright-{os.getpid()}-{n}": f"10.77.0.{n}" for n in (1, 2)}
    first, second = hosts
    made = []
    try:
        try:
            for name in hosts:
                ip("netns", "add", name)
                made.append(name)
            ip(
                "-n",
                first,
                "link",
                "add",
                "cable",
                "type",
                "veth",
                "peer",
                "cable",
                "netns",
                second,
            )
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"cannot make network namespaces here: {error}")
        for name, address in hosts.items():
            ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            for link in "lo", "cable":
                ip("-n", name, "link", "set", link, "up")
        yield hosts
    finally:
        for name in made:
            ip("netns", "delete", name)


def test_a_ring_crosses_a_network(meshwright, tmp_path):
    options = {"mesh": "sp=4", "attention": "ring"}
    with two_hosts() as hosts:
        first, second = hosts
        # Stands in for ssh. Each host has a name and a temporary folder of its own.
        agent = tmp_path / "agent"
        agent.write_text(
            f"#!/bin/sh\nshift\nexport TMPDIR={tmp_path}\n"
            f'exec ip netns exec {second} unshare --uts sh -c "hostname second; $*"\n'
        )
        agent.chmod(0o755)
        mpirun = ["ip", "netns", "exec", first, MPIRUN, "-n", 2]
        mpirun += ["--host", ",".join(hosts.values()), "--mca", "plm_rsh_agent", agent]
        mpirun += ["--mca", "pml", "ob1", "--mca", "btl", "tcp,self"]
        ran = meshwright.under(*mpirun).run(RING, **options)
        counter = "/sys/class/net/cable/statistics/tx_bytes"
        carried = int(subprocess.check_output(["ip", "netns", "exec", first, "cat", counter]))
    np.testing.assert_equal(ran.outputs, meshwright.run(RING, **options).outputs)
    assert carried >= ran.stats["sent_bytes_per_device"] > 0
