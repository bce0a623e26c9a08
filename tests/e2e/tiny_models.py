"""Hugging Face folders of tiny random models, which transformers loads too.

No size is a multiple of all the usual mesh axes, so that uneven shards are the common case.
"""

import json

import numpy as np
from command import write_tensors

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
GEMMA_SIZES = LLAMA_SIZES | {
    "num_hidden_layers": 4,
    "head_dim": 6,
    "query_pre_attn_scalar": 5,
    "sliding_window": 5,
    "tie_word_embeddings": True,
    "eos_token_id": None,
}
EXPERT_SIZES = LLAMA_SIZES | {
    "intermediate_size": 14,
    "num_experts_per_tok": 2,
    "eos_token_id": None,
}
HYBRID_SIZES = LLAMA_SIZES | {
    "num_hidden_layers": 3,
    "full_attention_interval": 3,
    "head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 6,
    "linear_value_head_dim": 5,
    "linear_conv_kernel_dim": 3,
    "rms_norm_eps": 0.01,
    "eos_token_id": None,
}
HYBRID_EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 10}
HYBRID_EXPERTS |= {"shared_expert_intermediate_size": 12}
CONFIGS = {
    "llama": LLAMA_SIZES,
    "mistral": LLAMA_SIZES | {"sliding_window": 5},
    "qwen2": LLAMA_SIZES,
    "qwen3": LLAMA_SIZES | {"head_dim": 6},
    "olmo2": LLAMA_SIZES,
    "phi3": LLAMA_SIZES | {"pad_token_id": 0, "eos_token_id": None, "partial_rotary_factor": 0.75},
    "gemma2": GEMMA_SIZES | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": GEMMA_SIZES | {"num_hidden_layers": 7, "sliding_window_pattern": 3},
    "gpt_neox": {key: size for key, size in LLAMA_SIZES.items() if key != "num_key_value_heads"}
    | {"rotary_pct": 0.5, "eos_token_id": None},
    "gpt2": {
        "n_embd": 32,
        "n_layer": 2,
        "n_head": 4,
        "n_positions": 256,
        "tie_word_embeddings": True,
        "bos_token_id": 0,
        "eos_token_id": 0,
    },
    "mixtral": EXPERT_SIZES | {"num_local_experts": 5},
    "granitemoe": EXPERT_SIZES
    | {"num_local_experts": 6, "attention_multiplier": 0.2, "residual_multiplier": 0.6},
    "qwen3_moe": EXPERT_SIZES
    | {"num_hidden_layers": 3, "mlp_only_layers": [1], "head_dim": 6}
    | {"num_experts": 7, "moe_intermediate_size": 10},
    "gpt_oss": EXPERT_SIZES | {"num_local_experts": 4, "head_dim": 6, "sliding_window": 5},
    "deepseek_v3": EXPERT_SIZES
    | {"num_hidden_layers": 3, "first_k_dense_replace": 1, "num_key_value_heads": 4}
    | {"q_lora_rank": 14, "kv_lora_rank": 10, "v_head_dim": 5}
    | {"qk_nope_head_dim": 6, "qk_rope_head_dim": 4}
    | {"n_routed_experts": 12, "n_group": 3, "topk_group": 2, "moe_intermediate_size": 10},
    "qwen3_next": HYBRID_SIZES | HYBRID_EXPERTS,
    "qwen3_5_text": HYBRID_SIZES,
    "qwen3_5_moe_text": HYBRID_SIZES | HYBRID_EXPERTS,
}
HYBRID_FAMILIES = [name for name, sizes in CONFIGS.items() if "linear_key_head_dim" in sizes]
EXPERT_FAMILIES = ["mixtral", "granitemoe", "qwen3_moe", "gpt_oss", "deepseek_v3"]
FAMILIES = list(CONFIGS)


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
    family = config["model_type"]
    if family == "qwen2":
        for name, size in [("q", queries), ("k", keys), ("v", keys)]:
            layer[f"self_attn.{name}_proj.bias"] = (size,)
    if family in ("qwen3", "qwen3_moe", "gemma3_text", "olmo2", *HYBRID_FAMILIES):
        for name, size in [("q", queries), ("k", keys)]:
            layer[f"self_attn.{name}_norm.weight"] = (size if family == "olmo2" else head,)
    if family.startswith("gemma"):
        layer |= {f"{side}_feedforward_layernorm.weight": (width,) for side in ("pre", "post")}
    if family == "olmo2":
        layer["post_feedforward_layernorm.weight"] = layer.pop("input_layernorm.weight")
    if family == "phi3":
        for module, parts in [("self_attn", ["q", "k", "v"]), ("mlp", ["gate", "up"])]:
            rows = sum(layer.pop(f"{module}.{part}_proj.weight")[0] for part in parts)
            layer[f"{module}.{'qkv' if len(parts) == 3 else 'gate_up'}_proj.weight"] = (rows, width)
    return {
        "model.embed_tokens.weight": (config["vocab_size"], width),
        **stack("model.layers", config["num_hidden_layers"], layer),
        "model.norm.weight": (width,),
    }


def gated_mlp(prefix, width, wide, names=("gate_proj", "up_proj", "down_proj")):
    shapes = [(wide, width), (wide, width), (width, wide)]
    return {f"{prefix}.{name}.weight": shape for name, shape in zip(names, shapes, strict=True)}


def expert_layer(config):
    """The tensors that stand in place of the MLP, as the hub has them."""
    family, width = config["model_type"], config["hidden_size"]
    wide = config.get("moe_intermediate_size", config["intermediate_size"])
    count = config.get("num_local_experts") or config.get("num_experts")
    count = count or config["n_routed_experts"]
    if family == "granitemoe":
        return {
            "block_sparse_moe.router.layer.weight": (count, width),
            "block_sparse_moe.input_linear.weight": (count, 2 * wide, width),
            "block_sparse_moe.output_linear.weight": (count, width, wide),
        }
    if family == "gpt_oss":
        return {
            "mlp.router.weight": (count, width),
            "mlp.router.bias": (count,),
            "mlp.experts.gate_up_proj": (count, width, 2 * wide),
            "mlp.experts.gate_up_proj_bias": (count, 2 * wide),
            "mlp.experts.down_proj": (count, wide, width),
            "mlp.experts.down_proj_bias": (count, width),
        }
    module, *names = ("block_sparse_moe", ("w1", "w3", "w2")) if family == "mixtral" else ("mlp",)
    layer = {f"{module}.gate.weight": (count, width)}
    for expert in range(count):
        layer |= gated_mlp(f"{module}.experts.{expert}", width, wide, *names)
    if family == "deepseek_v3":
        layer["mlp.gate.e_score_correction_bias"] = (count,)
        layer |= gated_mlp("mlp.shared_experts", width, wide)
    return layer


def latent_attention(config):
    width, heads = config["hidden_size"], config["num_attention_heads"]
    plain, rotated = config["qk_nope_head_dim"], config["qk_rope_head_dim"]
    queries, latent, value = config["q_lora_rank"], config["kv_lora_rank"], config["v_head_dim"]
    return {
        "self_attn.q_a_proj.weight": (queries, width),
        "self_attn.q_a_layernorm.weight": (queries,),
        "self_attn.q_b_proj.weight": (heads * (plain + rotated), queries),
        "self_attn.kv_a_proj_with_mqa.weight": (latent + rotated, width),
        "self_attn.kv_a_layernorm.weight": (latent,),
        "self_attn.kv_b_proj.weight": (heads * (plain + value), latent),
        "self_attn.o_proj.weight": (width, heads * value),
    }


def expert_shapes(config):
    family, shapes = config["model_type"], llama_shapes(config)
    dense = config.get("mlp_only_layers", range(config.get("first_k_dense_replace", 0)))

    def replace(prefix, module, layer):
        for name in [name for name in shapes if name.startswith(prefix + module)]:
            del shapes[name]
        shapes.update({prefix + name: shape for name, shape in layer.items()})

    for index in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{index}."
        if index not in dense:
            replace(prefix, "mlp", expert_layer(config))
        if family == "deepseek_v3":
            replace(prefix, "self_attn", latent_attention(config))
        if family == "gpt_oss":
            for name in [f"{prefix}self_attn.{part}_proj" for part in "qkvo"]:
                shapes[f"{name}.bias"] = shapes[f"{name}.weight"][:1]
            shapes[f"{prefix}self_attn.sinks"] = (config["num_attention_heads"],)
    return shapes


def delta_net(config):
    width, heads = config["hidden_size"], config["linear_num_value_heads"]
    keys = config["linear_num_key_heads"] * config["linear_key_head_dim"]
    values = heads * config["linear_value_head_dim"]
    rows = {"qkv": 2 * keys + values, "z": values, "b": heads, "a": heads}
    if config["model_type"] == "qwen3_next":
        rows = {"qkvz": 2 * keys + 2 * values, "ba": 2 * heads}
    return {f"in_proj_{name}.weight": (size, width) for name, size in rows.items()} | {
        "conv1d.weight": (2 * keys + values, 1, config["linear_conv_kernel_dim"]),
        "dt_bias": (heads,),
        "A_log": (heads,),
        "norm.weight": (config["linear_value_head_dim"],),
        "out_proj.weight": (width, values),
    }


def hybrid_shapes(config):
    width, has_experts = config["hidden_size"], "num_experts" in config
    shapes = expert_shapes(config) if has_experts else llama_shapes(config)
    for index in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{index}."
        rows, _ = shapes[f"{prefix}self_attn.q_proj.weight"]
        shapes[f"{prefix}self_attn.q_proj.weight"] = (2 * rows, width)
        if (index + 1) % config["full_attention_interval"]:
            shapes = {name: x for name, x in shapes.items() if f"{prefix}self_attn" not in name}
            shapes |= {f"{prefix}linear_attn.{name}": x for name, x in delta_net(config).items()}
        if has_experts:
            wide = config["shared_expert_intermediate_size"]
            shapes |= gated_mlp(f"{prefix}mlp.shared_expert", width, wide)
            shapes[f"{prefix}mlp.shared_expert_gate.weight"] = (1, width)
    return shapes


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


def gpt_neox_shapes(config):
    width, wide = config["hidden_size"], config["intermediate_size"]
    layer = {
        "input_layernorm.weight": (width,),
        "attention.query_key_value.weight": (3 * width, width),
        "attention.dense.weight": (width, width),
        "post_attention_layernorm.weight": (width,),
        "mlp.dense_h_to_4h.weight": (wide, width),
        "mlp.dense_4h_to_h.weight": (width, wide),
    }
    layer |= {name.replace("weight", "bias"): shape[:1] for name, shape in layer.items()}
    return {
        "gpt_neox.embed_in.weight": (config["vocab_size"], width),
        **stack("gpt_neox.layers", config["num_hidden_layers"], layer),
        "gpt_neox.final_layer_norm.weight": (width,),
        "gpt_neox.final_layer_norm.bias": (width,),
    }


def stack(prefix, layers, layer):
    return {f"{prefix}.{i}.{name}": shape for i in range(layers) for name, shape in layer.items()}


def tiny_weights(config, seed=0):
    """Random f32 weights, of which the norms' gains are near 1."""
    family = config["model_type"]
    others = dict.fromkeys(EXPERT_FAMILIES, expert_shapes)
    others |= dict.fromkeys(HYBRID_FAMILIES, hybrid_shapes)
    others |= {"gpt2": gpt2_shapes, "gpt_neox": gpt_neox_shapes}
    shapes = others.get(family, llama_shapes)(config)
    if not config.get("tie_word_embeddings", family == "gpt2"):
        head = "embed_out" if family == "gpt_neox" else "lm_head"
        shapes[f"{head}.weight"] = next(iter(shapes.values()))
    random = np.random.default_rng(seed)
    weights = {}
    for name, shape in shapes.items():
        # Gemma and the hybrids store their gains less 1.
        is_less = family.startswith("gemma") or (
            family in HYBRID_FAMILIES and "linear_" not in name
        )
        is_gain = len(shape) == 1 and name.endswith("weight") and not is_less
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


def long_rope(pairs, length):
    """The fields of a Phi-3 whose rope changes for texts of over `length` tokens."""
    factors = {
        "short_factor": [1 + pair / 8 for pair in range(pairs)],
        "long_factor": [2.0 + 3 * pair for pair in range(pairs)],
    }
    return {
        "rope_scaling": {"type": "longrope"} | factors,
        "original_max_position_embeddings": length,
    }


def random_tokens(batch, length, seed=0):
    return np.random.default_rng(seed).integers(VOCABULARY, size=(batch, length))
