"""Bad input gets a message that names the cause and the place, and outputs are whole or absent."""

import re
import resource
import subprocess
import time

import numpy as np
import pytest
from attention_programs import attention
from command import write_tensors
from tiny_models import VOCABULARY, tiny_config, tiny_model, write_folder

PROGRAM = """!x = tensor<4x6xf32>
func.func @main(%x: !x {mw.axes = #mw.axes<batch, embed>}) -> !x {
  %y = math.tanh %x : !x
  %z = mw.constrain %y <batch, embed> : !x
  return %z : !x
}
"""
X = np.zeros((4, 6), np.float32)


@pytest.fixture
def refused(meshwright, tmp_path):
    """Expects `run` to fail, and to leave nothing in the folder of its outputs."""

    def expect(model, match, **options):
        folder = meshwright.path()
        folder.mkdir()
        files = {"outputs": folder / "outputs", "stats": folder / "stats"}
        meshwright.fails("run", model, match=match, **files, **options)
        assert not list(folder.iterdir())

    return expect


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%x : !x\n", "%w : !x\n", r"mlir:3:\d+: .*undeclared"),
        ("math.tanh", "mw.tanh", r"mlir:3:\d+: .*mw.tanh"),
        ("  return %z : !x\n}", "", r"mlir:\d+:\d+: "),
        ("4x6", "?x6", r"mlir:\d+:\d+: .*(static|fixed)"),
        ("%y <batch, embed>", "%y <batch>", r"mlir:4:\d+: .*1 names for 2 dimensions"),
        ("%y <batch, embed>", "%y <batch, embde>", r"mlir:4:\d+: 'embde'.*did you mean 'embed'"),
        ("%y <batch, embed>", "%y to <[tp], []>", r"mlir:4:\d+: 'tp' is not an axis of the mesh"),
        ("!x =", "mw.mesh [dp = 0] !x =", r"mlir:1:\d+: .*'dp' the size 0"),
        (PROGRAM, "\n", r"needs a function @main"),
        (PROGRAM, "\n\0\1\2", r"mlir.*is not text IR"),
    ],
)
def test_malformed_ir(refused, old, new, message):
    refused(PROGRAM.replace(old, new), message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mesh": "fdsp=2"}, r"--mesh.*'fdsp'.*did you mean 'fsdp'"),
        ({"mesh": "dp=2,dp=2"}, r"--mesh.*dp is given twice"),
        ({"mesh": "dp=two"}, r"--mesh.*two"),
        ({"mesh": "dp=2", "devices": 3}, r"dp=2.*3|3.*dp=2"),
        ({"mesh": "1,-1,2,1"}, r"-1.*--devices"),
        ({"mesh": "1,-1,2,1", "devices": 3}, r"--mesh.*3"),
        ({"mesh": "dp=2", "rules": "bacth=dp"}, r"--rules.*'bacth'.*did you mean 'batch'"),
        ({"mesh": "dp=2", "rules": "batch=pd"}, r"--rules.*'pd' is not an axis of the mesh"),
        ({"attention": "rign"}, r"--attention.*did you mean 'ring'"),
        ({"attention": "ring"}, r"--attention ring: the program has no attention"),
        ({"memory": "lots"}, r"--memory.*lots"),
        ({"meshh": "dp=2"}, r"no option --meshh.*did you mean '--mesh'"),
    ],
)
def test_options_that_do_not_match(refused, options, message):
    refused(PROGRAM, message, **options)


@pytest.mark.parametrize(
    ("mesh", "form", "message"),
    [(None, "ring", "length is not sharded"), ("sp=2", "ulysses", "too few heads")],
)
def test_a_form_that_cannot_run_is_not_replaced(refused, mesh, form, message):
    program = attention((1, 8, 1, 4), (1, 8, 1, 4))
    refused(program, rf"mlir:3:\d+: .*cannot run as {form}.*{message}", mesh=mesh, attention=form)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"arg0": X.T}, r"'arg0'.*\[6, 4\].*\[4, 6\]"),
        ({"arg0": X.astype(int)}, r"'arg0'.*i64"),
        ({"x": X}, r"'(arg0|x)'"),
        ({"arg0": X, "arg1": X}, r"'arg1'"),
    ],
)
def test_a_tensor_file_that_does_not_match(refused, inputs, message):
    refused(PROGRAM, r"\.safetensors.*" + message, inputs=inputs)


@pytest.mark.parametrize("kept", [0, 5, 20, -1])
def test_a_truncated_tensor_file(refused, tmp_path, kept):
    file = write_tensors(tmp_path / "cut.safetensors", {"arg0": X})
    file.write_bytes(file.read_bytes()[:kept])
    refused(PROGRAM, r"cut\.safetensors.*(truncated|empty|short)", inputs=file)


@pytest.mark.parametrize("token", [VOCABULARY, -1])
def test_a_token_out_of_range(refused, tmp_path, token):
    inputs = {"input_ids": np.array([[0, 1, token]])}
    refused(tiny_model(tmp_path / "m"), rf"'input_ids'.*{token} at \[0, 2\].*60", inputs=inputs)


def test_endlessly_nested_json(meshwright, tmp_path):
    deep = tmp_path / "deep.json"
    deep.write_text('{"a": ' + "[" * 10**6 + "]" * 10**6 + ', "b": 1, "c": 2}')
    options = {"target": "cuda", "arch": "sm_80", "tilings": deep}
    meshwright.fails("explain", PROGRAM, match="nested more than 100 deep", **options)
    done = subprocess.run([meshwright.program, "diff", deep, deep], capture_output=True, text=True)
    assert done.returncode == 2 and "deep.json: holds JSON that is nested" in done.stderr


@pytest.mark.parametrize(
    "figures",
    [{"flops_per_device": 1e300}, {"collectives": [{"count": 2**62}] * 2}, {"mesh": {"dp": 1e30}}],
)
def test_a_report_whose_figures_no_integer_holds(meshwright, figures):
    path = meshwright.save_json(meshwright.explain(PROGRAM) | figures)
    done = subprocess.run([meshwright.program, "diff", path, path], capture_output=True, text=True)
    assert done.returncode == 2 and "is not a report" in done.stderr


def test_an_unknown_rope_type(refused, tmp_path):
    model = tiny_model(tmp_path / "m", rope_scaling={"rope_type": "spiral", "factor": 2})
    refused(model, r"config\.json.*'rope_scaling.rope_type' is 'spiral'")


def test_a_model_that_is_not_there(refused, tmp_path):
    refused(tmp_path / "absent.mlir", r"absent\.mlir' is not a file")


def test_a_program_larger_than_the_machine(refused, tmp_path):
    model = write_folder(tmp_path / "m", tiny_config(intermediate_size=2**36))
    refused(model, r"needs [\d.]+ TiB.*free.*mlp\.gate_proj", status=1, random_weights=True)


def test_a_program_larger_than_the_budget(refused, tmp_path):
    refused(
        tiny_model(tmp_path / "m"),
        r"needs .*its budget is 1.00 KiB.*would fit with",
        status=1,
        memory="1KiB",
    )


def test_outputs_in_a_folder_that_is_not_there(meshwright, tmp_path):
    target = tmp_path / "absent" / "outputs"
    meshwright.fails("run", PROGRAM, match=re.escape(str(target)), outputs=target)


@pytest.fixture
def old_outputs(tmp_path):
    """A file that has its folder to itself, as it must after the test too."""
    file = tmp_path / "results" / "outputs"
    file.parent.mkdir()
    file.write_text("old")
    yield file
    assert file.read_text() == "old"
    assert list(file.parent.iterdir()) == [file]


def test_a_write_that_fails_halfway_leaves_the_old_outputs(meshwright, old_outputs):
    done = subprocess.run(
        meshwright.words("run", PROGRAM.replace("4x6", "1024x1024"), outputs=old_outputs),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)),
        restore_signals=False,  # Python ignores SIGXFSZ, so the write fails as on a full disk.
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert str(old_outputs) in done.stderr


def test_a_killed_run_leaves_the_old_outputs(meshwright, old_outputs):
    words = meshwright.words("run", PROGRAM, outputs=old_outputs, repeat=10**9)
    with subprocess.Popen(words) as process:
        time.sleep(0.3)
        process.kill()
    assert process.returncode == -9
