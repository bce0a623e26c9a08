"""The Python package, from the build folder. Those with PyTorch are opt-in."""

import json
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from attention_programs import attention
from command import RING
from configs import LLAMA_2_7B
from safetensors.numpy import load_file
from tiny_models import random_tokens, write_folder


def test_it_gives_the_bits_of_the_command_line(mw, meshwright, model, tmp_path):
    ids = random_tokens(2, 24)
    wanted = meshwright.run(model, mesh="tp=2,sp=2", inputs={"input_ids": ids})["logits"]
    program = mw.compile(model, {"input_ids": ids}, mesh={"tp": 2, "sp": 2})
    for spelling in ids, ids.astype(">i4"), np.asfortranarray(ids), ids.tolist():
        np.testing.assert_equal(program(spelling)["logits"], wanted)
    assert program.report["seconds"]
    program.save(tmp_path / "model.mwx")
    again = mw.run(tmp_path / "model.mwx", {"input_ids": ids}, weights=model)
    np.testing.assert_equal(again["logits"], wanted)


def test_arrays_are_shared_and_not_copied(mw):
    array = np.zeros((2, 3), np.float32)
    assert np.shares_memory(mw._arrays.from_native(mw._arrays.to_native("x", array), []), array)


def test_reports_are_mappings_text_and_pages(mw, meshwright, model):
    report = mw.explain(RING, mesh="sp=4", machine="h100")
    assert dict(report) == meshwright.explain(RING, mesh="sp=4", machine="h100")
    assert "Estimated on h100" in str(report) and "Memory over the step" in report._repr_html_()
    assert mw.check(model, mesh="sp=2", length=12, grad=True)
    assert not mw.check(model, mesh="sp=2", length=12, tolerance=1e-12)
    llama = write_folder(meshwright.path(), LLAMA_2_7B)
    assert mw.plan(llama, devices=2, machine="h100")["candidates"][0]["devices"] == 2


def test_errors_are_exceptions(mw, model):
    with pytest.raises(mw.InputError, match="did you mean '--mesh'"):
        mw.explain(model, mseh="sp=2")
    with pytest.raises(mw.RunError, match="its budget is"):
        mw.compile(model, memory="1KiB")
    program = mw.compile(model, length=4)
    for arguments, cause in [
        ([], "'input_ids' is missing"),
        ([[[1, 2, 3]]], r"shape \[1, 3\]"),
        ([[[1, 2, 3, 1000]]], "1000"),
        ([[["a"] * 4]], "holds <U1"),
    ]:
        with pytest.raises(mw.InputError, match=cause):
            program(*arguments)


def press_ctrl_c_soon():
    """The system may give a signal to any thread. This one goes to the timer's own."""
    threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()


def test_ctrl_c_ends_a_run_and_the_program_still_works(mw, tmp_path):
    """Uninterrupted, the first run would take minutes. The timer only fires without the GIL."""
    shape = (1, 2**20, 1, 16)
    path = tmp_path / "long.mlir"
    path.write_text(attention(shape, shape, padding=np.ones(shape[:2], bool)))
    program, x = mw.compile(path, mesh="sp=2", attention="ring"), np.ones(shape, np.float32)
    press_ctrl_c_soon()
    with pytest.raises(KeyboardInterrupt):
        program(x, x, x, np.ones(shape[:2], bool))
        time.sleep(60)
    assert (program(x, x, x, np.arange(shape[1])[None] < 3)["result0"] == 1).all()


def test_ctrl_c_ends_an_endless_loop_on_every_device(mw):
    jax = pytest.importorskip("jax")

    def count(x, step):
        return jax.lax.while_loop(lambda y: y.sum() < 64, lambda y: y + step, x)

    loop, x = mw.jit(count, mesh="sp=4", axes="arg0=length"), np.zeros(8, np.float32)
    assert loop.explain(x, x)["collectives"]
    assert (loop(x, x + 1) == 8).all()
    press_ctrl_c_soon()
    with pytest.raises(KeyboardInterrupt):
        loop(x, x)
    assert (loop(x, x + 3) == 9).all()


def test_jit_turns_plain_jax_attention_into_a_ring(mw):
    jax = pytest.importorskip("jax")
    traces = []

    def attend(x, weights, *, gain):
        traces.append(gain)
        q, k, v = (jax.numpy.einsum("ble,ehd->blhd", x, weights[name]) for name in "qkv")
        return {"out": gain * jax.nn.dot_product_attention(q, k, v, is_causal=True), "gain": gain}

    keys = jax.random.split(jax.random.key(0), 4)
    weights = {
        name: jax.random.normal(key, (8, 2, 4)) for name, key in zip("qkvx", keys, strict=True)
    }
    ring = mw.jit(attend, mesh="sp=4", attention="ring")
    for length, gain in (32, 2.0), (32, 2.0), (20, 2.0), (32, 3.0):
        x = jax.random.normal(keys[0], (1, length, 8))
        got = ring(x, weights, gain=gain)
        assert isinstance(got["out"], jax.Array) and got["gain"] == gain
    assert len(traces) == 3
    np.testing.assert_allclose(got["out"], attend(x, weights, gain=3.0)["out"], atol=1e-4)
    assert ring.explain(x, weights, gain=3.0)["attention"][0]["form"] == "ring"
    assert ring.check(x, weights, gain=3.0)

    halved = mw.jit(mesh="dp=1")(lambda x: x / 2)(x.astype("bfloat16"))
    np.testing.assert_array_equal(halved, x.astype("bfloat16") / 2, strict=True)


@pytest.mark.peers
def test_jit_takes_a_pytorch_module(mw):
    torch = pytest.importorskip("torch")

    class Attend(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.project = torch.nn.Linear(16, 48)

        def forward(self, batch, causal):
            q, k, v = self.project(batch["x"]).view(1, 32, 3, 2, 8).permute(2, 0, 3, 1, 4)
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal), [v]

    module, batch = Attend().eval(), {"x": torch.randn(1, 32, 16)}
    ring = mw.jit(module, mesh="sp=2", attention="ring")
    torch.testing.assert_close(ring(batch, causal=True), module(batch, causal=True))
    x = torch.randn(4, 4, dtype=torch.bfloat16)
    torch.testing.assert_close(mw.jit(lambda a, b: a + 2 * b)(x, x.T), x + 2 * x.T)


@pytest.mark.parametrize("other", ["jax", "onnx", pytest.param("torch", marks=pytest.mark.peers)])
def test_it_is_imported_beside_others_in_either_order(mw, other):
    use = {
        "jax": "jax.jit(jax.numpy.tanh)(1.0)",
        "onnx": "onnx.checker.check_tensor(onnx.helper.make_tensor('x', 1, [1], [1]))",
        "torch": "torch.ones(2, 2) @ torch.ones(2)",
    }[other]
    ours = f"import meshwright; assert meshwright.check('{RING}')"
    for steps in [ours, f"import {other}; {use}", ours], [f"import {other}; {use}", ours, use]:
        subprocess.run([sys.executable, "-c", "\n".join(steps)], check=True)


def test_train_and_generate_give_what_the_commands_do(mw, meshwright, model, tmp_path):
    rows, log = {"input_ids": random_tokens(4, 12)}, tmp_path / "log"
    settings = {"steps": 3, "batch": 2, "lr": 0.01, "mesh": "sp=2"}
    steps = mw.train(model, rows, output=tmp_path / "ours", **settings)
    meshwright("train", model, inputs=rows, output=tmp_path / "theirs", log=log, **settings)
    assert [x["loss"] for x in steps] == [json.loads(x)["loss"] for x in log.open()]
    meshwright("generate", tmp_path / "theirs", inputs=rows, max_new_tokens=5, outputs=log)
    tokens = mw.generate(tmp_path / "ours", rows, max_new_tokens=5)
    np.testing.assert_array_equal(tokens, load_file(log)["tokens"])
