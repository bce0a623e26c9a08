"""Training loops in JAX and PyTorch, whose steps Meshwright compiles."""

from collections.abc import Callable
from typing import Any

from bench.peers import Execute
from bench.workloads import LEARNING_RATE, LanguageModel, Tensors


def _optax_step(workload: LanguageModel, inputs: Tensors, jit: Callable[..., Any]) -> Execute:
    import jax
    import optax

    from bench.peers.xla import llama, llama_weights

    optimizer, config = optax.adam(LEARNING_RATE), workload.config()

    def loss_of(weights: Any, ids: Any) -> Any:
        logits = llama(config, weights, ids)[:, :-1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, ids[:, 1:]).mean()

    def step(weights: Any, moments: Any, ids: Any) -> Any:
        loss, gradients = jax.value_and_grad(loss_of)(weights, ids)
        updates, moments = optimizer.update(gradients, moments)
        return optax.apply_updates(weights, updates), moments, loss

    weights, compiled = llama_weights(workload), jit(step, donate_argnums=(0, 1))
    state = [weights, optimizer.init(weights)]

    def execute() -> dict[str, Any]:
        *state[:], loss = compiled(*state, inputs["input_ids"])
        return {"loss": jax.block_until_ready(loss)}

    return execute


def jax_alone(workload: LanguageModel, inputs: Tensors, threads: int) -> Execute:
    import jax

    return _optax_step(workload, inputs, jax.jit)


def through_jax(workload: LanguageModel, inputs: Tensors, threads: int) -> Execute:
    import meshwright

    return _optax_step(workload, inputs, lambda *x, **y: meshwright.jit(*x, **y, threads=threads))


def through_pytorch(workload: LanguageModel, inputs: Tensors, threads: int) -> Execute:
    import torch
    from transformers import AutoModelForCausalLM

    import meshwright

    class Loss(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(workload.folder, dtype=torch.float32)

        def forward(self, ids: Any) -> Any:
            return self.model(ids, labels=ids, use_cache=False).loss

    torch.set_num_threads(threads)
    module, ids = Loss(), torch.from_numpy(inputs["input_ids"])
    loss_of = meshwright.jit(module, grad=True, threads=threads)
    optimizer = torch.optim.AdamW(module.parameters(), LEARNING_RATE, weight_decay=0, fused=True)

    def execute() -> dict[str, Any]:
        optimizer.zero_grad()
        loss = loss_of(ids)
        loss.backward()
        optimizer.step()
        return {"loss": loss.detach()}

    return execute
