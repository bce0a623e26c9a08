"""JAX with XLA: plain, and on two devices with the authors' `ringattention` or with our module.

As a program, it prints how many seconds XLA takes to compile a training step of a Llama's folder.
"""

import importlib.metadata
import runpy
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from safetensors.flax import load_file

from bench.peers import Execute
from bench.workloads import LEARNING_RATE, Attention, LanguageModel, Tensors

DTYPES = {"f32": jnp.float32, "bf16": jnp.bfloat16}


def llama_weights(workload: LanguageModel) -> Any:
    """The layers' are stacked, so that XLA compiles one layer."""
    stored = load_file(workload.folder / "model.safetensors")
    flat = {name.removeprefix("model."): x.astype(jnp.float32) for name, x in stored.items()}
    layers = range(workload.config()["num_hidden_layers"])
    names = [name.removeprefix("layers.0.") for name in flat if name.startswith("layers.0.")]
    stacks = {name: jnp.stack([flat.pop(f"layers.{i}.{name}") for i in layers]) for name in names}
    return flat | {"layers": stacks}


def llama(config: Any, weights: Any, ids: Any) -> Any:
    size, length = config["hidden_size"] // config["num_attention_heads"], ids.shape[1]
    angles = jnp.arange(length)[:, None, None] / config["rope_theta"] ** (
        jnp.arange(0, size, 2) / size
    )

    def norm(x: Any, gain: Any) -> Any:
        return gain * x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + config["rms_norm_eps"])

    def rotate(x: Any) -> Any:
        (low, high), cos, sin = jnp.split(x, 2, -1), jnp.cos(angles), jnp.sin(angles)
        return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)

    def layer(x: Any, w: Any) -> Any:
        h = norm(x, w["input_layernorm.weight"])
        q, k, v = (
            (h @ w[f"self_attn.{n}_proj.weight"].T).reshape(1, length, -1, size) for n in "qkv"
        )
        mixed = jax.nn.dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        x += mixed.reshape(x.shape) @ w["self_attn.o_proj.weight"].T
        h = norm(x, w["post_attention_layernorm.weight"])
        wide = jax.nn.silu(h @ w["mlp.gate_proj.weight"].T) * (h @ w["mlp.up_proj.weight"].T)
        return x + wide @ w["mlp.down_proj.weight"].T, None

    table = weights["embed_tokens.weight"]
    last = jax.lax.scan(layer, table[ids], weights["layers"])[0]
    return norm(last, weights["norm.weight"]) @ weights.get("lm_head.weight", table).T


def plain(workload: Attention | LanguageModel, inputs: Tensors, threads: int) -> Execute:
    if isinstance(workload, LanguageModel):
        forward, weights = jax.jit(partial(llama, workload.config())), llama_weights(workload)
        return lambda: {"logits": forward(weights, inputs["input_ids"]).block_until_ready()}
    qkv = [jnp.asarray(inputs[name], DTYPES[workload.dtype]) for name in "qkv"]
    attend = jax.jit(partial(jax.nn.dot_product_attention, is_causal=True))
    return lambda: {"o": attend(*qkv).block_until_ready()}


def ring(workload: Attention, inputs: Tensors, threads: int) -> Execute:
    jax.config.update("jax_num_cpu_devices", 2)
    # The package's own __init__ does not import on current JAX.
    package = importlib.metadata.distribution("ringattention")
    module = runpy.run_path(str(package.locate_file("ringattention/ringattention_jax.py")))
    block = min(512, workload.length // 2)
    blocks: dict[str, Any] = {
        "causal_block_size": 1,
        "query_chunk_size": block,
        "key_chunk_size": block,
    }
    blocks |= {"deterministic": True, "dropout_rng": None, "attn_pdrop": 0, "prevent_cse": False}
    settings = blocks | {"dtype": DTYPES[workload.dtype], "policy": None, "precision": None}
    mesh, spec = jax.sharding.Mesh(jax.devices(), "sp"), jax.P(None, "sp")
    attend = jax.shard_map(
        lambda *qkv: module["ring_attention"](*qkv, None, None, None, "sp", True, settings),
        mesh=mesh,
        in_specs=spec,
        out_specs=spec,
        check_vma=False,
    )
    arrays = [jnp.asarray(inputs[name], DTYPES[workload.dtype]) for name in "qkv"]
    qkv = jax.device_put(arrays, jax.NamedSharding(mesh, spec))
    if not workload.grad:
        forward = jax.jit(attend)
        return lambda: {"o": forward(*qkv).block_until_ready()}
    backward = jax.jit(jax.grad(lambda qkv: jnp.square(attend(*qkv)).sum()))
    names = ["grad.q", "grad.k", "grad.v"]
    return lambda: dict(zip(names, jax.block_until_ready(backward(qkv)), strict=True))


def through_meshwright(workload: Attention, inputs: Tensors, threads: int) -> Execute:
    import meshwright

    jax.config.update("jax_num_cpu_devices", 2)
    with tempfile.TemporaryDirectory() as folder:
        model = workload.model(Path(folder))
        program = meshwright.compile(model, inputs, mesh="sp=2", grad=workload.grad, target="xla")
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "sp"), jax.P(None, "sp"))
    arrays = jax.device_put(inputs, sharding)
    return lambda: jax.block_until_ready(program(**arrays))


def seconds_to_compile_step(workload: LanguageModel) -> float:
    def loss(weights: Any, ids: Any) -> Any:
        logs = jax.nn.log_softmax(llama(workload.config(), weights, ids)[:, :-1])
        return -jnp.take_along_axis(logs, ids[:, 1:, None], -1).mean()

    def step(weights: Any, means: Any, squares: Any, count: Any, ids: Any) -> Any:
        value, grads = jax.value_and_grad(loss)(weights, ids)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, grads)

        def update(w: Any, m: Any, s: Any) -> Any:
            spread = jnp.sqrt(s / (1 - 0.999**count)) + 1e-8
            return w - LEARNING_RATE * m / (1 - 0.9**count) / spread

        return value, jax.tree.map(update, weights, means, squares), means, squares

    weights = jax.block_until_ready(llama_weights(workload))
    start = time.perf_counter()
    jax.jit(step).lower(weights, weights, weights, 1.0, workload.inputs()["input_ids"]).compile()
    return time.perf_counter() - start


if __name__ == "__main__":
    print(seconds_to_compile_step(LanguageModel(Path(sys.argv[1]), int(sys.argv[2]))))
