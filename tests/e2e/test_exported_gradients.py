"""`--grad` on an exported program says what it cannot see."""

import numpy as np
import onnx
import pytest

NOTE = "cannot see stop_gradient, custom_vjp or detach"
RELU = """func.func public @main(%x: tensor<f32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %y = stablehlo.maximum %x, %zero : tensor<f32>
  return %y : tensor<f32>
}"""
OWN_RELU = RELU.replace("stablehlo.maximum", "arith.maximumf").replace("stablehlo", "arith")
ONNX_RELU = '<ir_version: 8, opset_import: ["": 17]> relu (float x) => (float y) { y = Relu(x) }'


@pytest.fixture(params=["relu.mlir", "relu.onnx"])
def exported(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".onnx":
        onnx.save(onnx.parser.parse_model(ONNX_RELU), path)
    else:
        path.write_text(RELU)
    return path


def test_every_report_has_the_note(meshwright, mw, exported):
    for _cached in False, True:
        run = meshwright.run(exported, grad=True)
        assert NOTE in run.stderr and NOTE in run.stats["notes"][0]
    for command in "explain", "check":
        assert NOTE in meshwright(command, exported, grad=True).stdout
    assert NOTE in meshwright("plan", exported, grad=True, devices=1, machine="h100").stdout
    assert NOTE in meshwright.runtime.run(meshwright.compile(exported, mode="grad")).stderr
    imported = meshwright("import", exported, grad=True)
    assert NOTE in imported.stderr and NOTE not in imported.stdout
    assert NOTE in mw.compile(exported, grad=True).report["notes"][0]
    assert not meshwright.explain(exported)["notes"]


def test_the_note_is_right_about_ties(meshwright):
    run = meshwright.run(RELU, grad=True, inputs={"arg0": np.float32(0)})
    assert run["grad.arg0"] == 0.5 and "has the gradient 0.5 at 0" in run.stderr


def test_text_ir_says_what_it_means_and_gets_no_note(meshwright):
    assert not meshwright.explain(OWN_RELU, grad=True)["notes"]
