"""The systems that Meshwright is compared with.

A peer is a function from a workload, its inputs and a number of threads to an `Execute`. It is
imported only in its own process. To add one, write that function in this folder, name it here with
the workloads that it takes, and list its packages in ../requirements.txt.
"""

from collections.abc import Callable, Mapping
from typing import Any

from bench.workloads import Attention, DeltaRule, LanguageModel, Matmul, Workload

Execute = Callable[[], Mapping[str, Any]]
"""Does the work once. The outputs have the names and shapes that Meshwright gives them."""


def _is_dense_forward(work: Workload) -> bool:
    if isinstance(work, LanguageModel):
        return work.mode == "forward" and not work.experts()
    return not (isinstance(work, DeltaRule) or (isinstance(work, Attention) and work.grad))


PEERS: dict[str, tuple[str, Callable[[Workload], bool]]] = {
    "pytorch": ("bench.peers.pytorch:eager", lambda work: True),
    "pytorch-loop": (
        "bench.peers.pytorch:expert_by_expert",
        lambda work: isinstance(work, LanguageModel) and work.experts() > 0,
    ),
    "torch.compile": ("bench.peers.pytorch:compiled", lambda work: isinstance(work, LanguageModel)),
    "jax": (
        "bench.peers.xla:plain",
        lambda work: _is_dense_forward(work) and not isinstance(work, Matmul),
    ),
    "ringattention": ("bench.peers.xla:ring", lambda work: isinstance(work, Attention)),
    "onnxruntime": (
        "bench.peers.onnx_runtime:prepare",
        lambda work: _is_dense_forward(work) and work.dtype == "f32",
    ),
    "onednn": (
        "bench.peers.onednn:prepare",
        lambda work: isinstance(work, Matmul) and work.dtype == "f32",
    ),
    "llama.cpp": ("", lambda work: False),  # It has its own timer: see llama_cpp.py.
}
