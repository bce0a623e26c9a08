"""The architectures of published models, for `explain` and `plan`, which need no weights."""


def llama(layers, width, mlp, heads, kv_heads, vocabulary, length):
    return {
        "model_type": "llama",
        "dtype": "bfloat16",
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": mlp,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocabulary,
        "max_position_embeddings": length,
    }


LLAMA_2_7B = llama(32, 4096, 11008, 32, 32, 32000, 4096)
LLAMA_2_70B = llama(80, 8192, 28672, 64, 8, 32000, 4096)
LLAMA_3_8B = llama(32, 4096, 14336, 32, 8, 128256, 131072)
QWEN_3_8B = llama(36, 4096, 12288, 32, 8, 151936, 40960) | {"model_type": "qwen3"}
GEMMA_3_27B = llama(62, 5376, 21504, 32, 16, 262208, 131072) | {
    "model_type": "gemma3_text",
    "head_dim": 128,
    "query_pre_attn_scalar": 168,
    "sliding_window": 1024,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
QWEN_3_30B_A3B = llama(48, 2048, 6144, 32, 4, 151936, 40960) | {
    "model_type": "qwen3_moe",
    "head_dim": 128,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "norm_topk_prob": True,
}
GPT_OSS_20B = llama(24, 2880, 2880, 64, 8, 201088, 131072) | {
    "model_type": "gpt_oss",
    "head_dim": 64,
    "num_local_experts": 32,
    "num_experts_per_tok": 4,
}
# The other sizes are the defaults of the family.
DEEPSEEK_V3 = llama(61, 7168, 18432, 128, 128, 129280, 163840) | {"model_type": "deepseek_v3"}

MISTRAL_7B = {"model_type": "mistral", "sliding_window": 4096, "dtype": "bfloat16"}
QWEN_3_NEXT = {"model_type": "qwen3_next", "dtype": "bfloat16"}
