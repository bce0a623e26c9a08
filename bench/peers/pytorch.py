"""PyTorch, with its fused attention and the models of transformers."""

from collections.abc import Callable
from typing import Any

import torch

from bench.peers import Execute
from bench.workloads import Attention, LanguageModel, Tensors, Workload

Transform = Callable[[Any], Any]


def eager(workload: Workload, inputs: Tensors, threads: int) -> Execute:
    return _prepare(workload, inputs, threads, lambda function: function)


def compiled(workload: Workload, inputs: Tensors, threads: int) -> Execute:
    return _prepare(workload, inputs, threads, torch.compile)


def _prepare(workload: Workload, inputs: Tensors, threads: int, transform: Transform) -> Execute:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(workload.grad)
    if isinstance(workload, Attention):
        return _attention(workload, inputs, transform)
    return _language_model(workload, inputs, transform)


def _attention(workload: Attention, inputs: Tensors, transform: Transform) -> Execute:
    # PyTorch's own layout has the heads before the length. Converting to it is not timed.
    q, k, v = (
        torch.from_numpy(inputs[name]).transpose(1, 2).contiguous().requires_grad_(workload.grad)
        for name in "qkv"
    )
    attend = transform(
        lambda *qkv: torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True)
    )

    def gradients() -> dict[str, Any]:
        each = torch.autograd.grad(attend(q, k, v).square().sum(), (q, k, v))
        return {f"grad.{name}": x.transpose(1, 2) for name, x in zip("qkv", each, strict=True)}

    return gradients if workload.grad else lambda: {"o": attend(q, k, v).transpose(1, 2)}


def _language_model(workload: LanguageModel, inputs: Tensors, transform: Transform) -> Execute:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(
        workload.folder, dtype=torch.float32, attn_implementation="sdpa"
    )
    forward, ids = transform(model), torch.from_numpy(inputs["input_ids"])

    def gradients() -> dict[str, Any]:
        model.zero_grad()
        loss = forward(ids, labels=ids, use_cache=False).loss
        loss.backward()
        each = {f"grad.{name}": weight.grad for name, weight in model.named_parameters()}
        return {"loss": loss.detach(), **each}

    return gradients if workload.grad else lambda: {"logits": forward(ids, use_cache=False).logits}
