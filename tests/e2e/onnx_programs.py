"""ONNX models from the text of their graphs."""

from onnx import numpy_helper, parser


def model_of(graph, **weights):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model
