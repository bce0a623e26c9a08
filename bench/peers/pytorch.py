"""PyTorch, with its fused attention and the models of transformers."""

from collections.abc import Callable
from typing import Any

import torch

from bench.peers import Execute
from bench.workloads import (
    LEARNING_RATE,
    Attention,
    DeltaRule,
    LanguageModel,
    Matmul,
    Tensors,
    Workload,
)

Transform = Callable[[Any], Any]
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def eager(workload: Workload, inputs: Tensors, threads: int) -> Execute:
    return _prepare(workload, inputs, threads, lambda function: function)


def compiled(workload: Workload, inputs: Tensors, threads: int) -> Execute:
    return _prepare(workload, inputs, threads, torch.compile)


def expert_by_expert(workload: Workload, inputs: Tensors, threads: int) -> Execute:
    """With a loop over the experts, where transformers would use a grouped matmul."""

    def with_loop(model: Any) -> Any:
        model.set_experts_implementation("eager")
        return model

    return _prepare(workload, inputs, threads, with_loop)


def exact(workload: LanguageModel, inputs: Tensors, threads: int) -> Execute:
    """The gradients in f64, also in the norms and the loss, where transformers would use f32."""
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(threads)
    model = AutoModelForCausalLM.from_pretrained(workload.folder, dtype=torch.float64).train()
    model.gradient_checkpointing_enable()
    if workload.experts():
        # Their own gradients in f64 would not fit beside them. All others pass through them.
        model.set_experts_implementation("eager")
        for name, weight in model.named_parameters():
            weight.requires_grad_("moe" not in name)
    for name, module in list(model.named_modules()):
        if name.endswith("norm"):
            norm = torch.nn.RMSNorm(module.weight.shape, module.variance_epsilon)
            norm.weight = module.weight
            model.set_submodule(name, norm)
    ids = torch.from_numpy(inputs["input_ids"])

    def gradients() -> dict[str, Any]:
        logits = model(ids, use_cache=False).logits
        return _backward(model, torch.nn.functional.cross_entropy(logits[0, :-1], ids[0, 1:]))

    return gradients


def _backward(model: Any, loss: Any) -> dict[str, Any]:
    loss.backward()
    each = {f"grad.{name}": x.grad for name, x in model.named_parameters() if x.requires_grad}
    return {"loss": loss.detach(), **each}


def _prepare(workload: Workload, inputs: Tensors, threads: int, transform: Transform) -> Execute:
    torch.set_num_threads(threads)
    if isinstance(workload, Matmul):
        a, b = (torch.from_numpy(inputs[name]).to(DTYPES[workload.dtype]) for name in "ab")
        a, b = a if workload.left == "mk" else a.T, b if workload.right == "kn" else b.T
        c = torch.empty(workload.m, workload.n, dtype=a.dtype)
        return lambda: {"c": torch.matmul(a, b, out=c)}
    if isinstance(workload, Attention):
        return _attention(workload, inputs, transform)
    if isinstance(workload, DeltaRule):
        return _delta_rule(workload, inputs)
    return _language_model(workload, inputs, transform)


def _attention(workload: Attention, inputs: Tensors, transform: Transform) -> Execute:
    # PyTorch's own layout has the heads before the length. Converting to it is not timed.
    q, k, v = (
        torch.from_numpy(inputs[name])
        .to(DTYPES[workload.dtype])
        .transpose(1, 2)
        .contiguous()
        .requires_grad_(workload.grad)
        for name in "qkv"
    )
    attend = transform(
        lambda *qkv: torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True)
    )

    def gradients() -> dict[str, Any]:
        each = torch.autograd.grad(attend(q, k, v).square().sum(), (q, k, v))
        return {f"grad.{name}": x.transpose(1, 2) for name, x in zip("qkv", each, strict=True)}

    return gradients if workload.grad else lambda: {"o": attend(q, k, v).transpose(1, 2)}


def _delta_rule(workload: DeltaRule, inputs: Tensors) -> Execute:
    from transformers.models.qwen3_next.modeling_qwen3_next import torch_chunk_gated_delta_rule

    leaves = {name: torch.from_numpy(x).requires_grad_() for name, x in inputs.items()}

    def gradients() -> dict[str, Any]:
        others = (leaves[name].squeeze(3) for name in ("v", "g", "beta"))
        outputs, _ = torch_chunk_gated_delta_rule(leaves["q"], leaves["k"], *others)
        # Transformers divides the queries by the root of their size.
        each = torch.autograd.grad(outputs.square().sum() * workload.size, [*leaves.values()])
        return {f"grad.{name}": x for name, x in zip(leaves, each, strict=True)}

    return gradients


def _language_model(workload: LanguageModel, inputs: Tensors, transform: Transform) -> Execute:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(
        workload.folder, dtype=torch.float32, attn_implementation="sdpa"
    )
    if workload.adapter:
        from peft import PeftModel

        model = PeftModel.from_pretrained(model, workload.adapter, is_trainable=True)
    forward, ids = transform(model), torch.from_numpy(inputs["input_ids"])

    def gradients() -> dict[str, Any]:
        model.zero_grad()
        return _backward(model, forward(ids, labels=ids, use_cache=False).loss)

    def step() -> dict[str, Any]:
        loss = gradients()["loss"]
        optimizer.step()
        return {"loss": loss}

    def logits() -> dict[str, Any]:
        with torch.inference_mode():
            return {"logits": forward(ids, use_cache=False).logits}

    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0, fused=True)
    return {"forward": logits, "grad": gradients, "train": step}[workload.mode]
