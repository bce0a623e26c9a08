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
