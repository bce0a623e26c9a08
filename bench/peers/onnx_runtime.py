"""ONNX Runtime, with its fused attention, and models as `torch.onnx.export` writes them."""

import tempfile
from pathlib import Path
from typing import Any

import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from bench.peers import Execute
from bench.workloads import Attention, LanguageModel, Matmul, Tensors, Workload


def _one_node(node: Any, inputs: Tensors, weights: Tensors) -> bytes:
    graph = helper.make_graph(
        [node],
        "main",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, x.shape) for n, x in inputs.items()],
        [helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(x, name) for name, x in weights.items()],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def _export(workload: LanguageModel, inputs: Tensors, path: Path) -> Path:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(workload.folder, dtype=torch.float32)
    model.config.use_cache = False
    ids = torch.from_numpy(inputs["input_ids"])
    torch.onnx.export(model, (ids,), path, input_names=["input_ids"], output_names=["logits"])
    return path


def prepare(workload: Workload, inputs: Tensors, threads: int) -> Execute:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads

    def load(model: bytes | Path) -> Any:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    if isinstance(workload, Matmul):
        # As a weight, b is packed once and not in the time.
        left, right = int(workload.left == "km"), int(workload.right == "nk")
        node = helper.make_node("Gemm", ["a", "b"], ["c"], transA=left, transB=right)
        feed = {"a": inputs["a"]}
        session = load(_one_node(node, feed, {"b": inputs["b"]}))
        return lambda: {"c": session.run(None, feed)[0]}
    if isinstance(workload, Attention):
        feed = {name: x.reshape(1, workload.length, -1) for name, x in inputs.items()}
        node = helper.make_node(
            "MultiHeadAttention",
            [*feed],
            ["o"],
            domain="com.microsoft",
            num_heads=workload.heads,
            unidirectional=1,
        )
        session = load(_one_node(node, feed, {}))
        return lambda: {"o": session.run(None, feed)[0].reshape(inputs["v"].shape)}
    assert isinstance(workload, LanguageModel)
    with tempfile.TemporaryDirectory() as folder:
        session = load(_export(workload, inputs, Path(folder) / "model.onnx"))
    return lambda: {"logits": session.run(None, inputs)[0]}
