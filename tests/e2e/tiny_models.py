"""Hugging Face folders of tiny random models, which transformers loads too.

No size is a multiple of all the usual mesh axes, so that uneven shards are the common case.
"""

import json

import numpy as np
from command import write_tensors

FAMILIES = ["llama", "mistral", "qwen2", "gpt2"]
VOCABULARY = 61

LLAMA_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 44,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "tie_word_embeddings": False,
}
CONFIGS = {
    "llama": LLAMA_SIZES,
    "mistral": LLAMA_SIZES | {"sliding_window": 5},
    "qwen2": LLAMA_SIZES,
    "gpt2": {
        "n_embd": 32,
        "n_layer": 2,
        "n_head": 4,
        "n_positions": 256,
        "tie_word_embeddings": True,
        "bos_token_id": 0,
        "eos_token_id": 0,
    },
}


def tiny_config(family="llama", **fields):
    return {"model_type": family, "vocab_size": VOCABULARY} | CONFIGS[family] | fields


def llama_shapes(config):
    width, wide = config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim") or width // config["num_attention_heads"]
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    layer = {
        "input_layernorm.weight": (width,),
        "self_attn.q_proj.weight": (queries, width),
        "self_attn.k_proj.weight": (keys, width),
        "self_attn.v_proj.weight": (keys, width),
        "self_attn.o_proj.weight": (width, queries),
        "post_attention_layernorm.weight": (width,),
        "mlp.gate_proj.weight": (wide, width),
        "mlp.up_proj.weight": (wide, width),
        "mlp.down_proj.weight": (width, wide),
    }
    if config["model_type"] == "qwen2":
        for name, size in [("q", queries), ("k", keys), ("v", keys)]:
            layer[f"self_attn.{name}_proj.bias"] = (size,)
    return {
        "model.embed_tokens.weight": (config["vocab_size"], width),
        **stack("model.layers", config["num_hidden_layers"], layer),
        "model.norm.weight": (width,),
    }


def gpt2_shapes(config):
    width = config["n_embd"]
    wide = config.get("n_inner") or 4 * width
    layer = {
        "ln_1.weight": (width,),
        "attn.c_attn.weight": (width, 3 * width),
        "attn.c_proj.weight": (width, width),
        "ln_2.weight": (width,),
        "mlp.c_fc.weight": (width, wide),
        "mlp.c_proj.weight": (wide, width),
    }
    layer |= {name.replace("weight", "bias"): shape[-1:] for name, shape in layer.items()}
    return {
        "transformer.wte.weight": (config["vocab_size"], width),
        "transformer.wpe.weight": (config["n_positions"], width),
        **stack("transformer.h", config["n_layer"], layer),
        "transformer.ln_f.weight": (width,),
        "transformer.ln_f.bias": (width,),
    }


def stack(prefix, layers, layer):
    return {f"{prefix}.{i}.{name}": shape for i in range(layers) for name, shape in layer.items()}


def tiny_weights(config, seed=0):
    """Random f32 weights, of which the norms' gains are near 1."""
    shapes = (gpt2_shapes if config["model_type"] == "gpt2" else llama_shapes)(config)
    if not config.get("tie_word_embeddings", config["model_type"] == "gpt2"):
        shapes["lm_head.weight"] = next(iter(shapes.values()))
    random = np.random.default_rng(seed)
    weights = {}
    for name, shape in shapes.items():
        is_gain = len(shape) == 1 and name.endswith("weight")
        weights[name] = random.normal(float(is_gain), 0.2, shape).astype(np.float32)
    return weights


def write_folder(folder, config, weights=None):
    """Writes the config, and the weights if there are any. Gives the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    if weights is not None:
        write_tensors(folder / "model.safetensors", weights)
    return folder


def tiny_model(folder, family="llama", **fields):
    """Writes a model whose config has `fields` in place of the tiny ones. Gives the folder."""
    config = tiny_config(family, **fields)
    return write_folder(folder, config, tiny_weights(config))


def random_tokens(batch, length, seed=0):
    return np.random.default_rng(seed).integers(VOCABULARY, size=(batch, length))
