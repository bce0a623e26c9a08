"""llama.cpp, through its own `llama-bench`, which must be on PATH and built for this machine."""

import json
import shutil
from pathlib import Path

from bench.process import Failure, capture

NAMES = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "block_sparse_moe.router.layer": "ffn_gate_inp",
    "block_sparse_moe.input_linear": "ffn_gate_exps ffn_up_exps",
    "block_sparse_moe.output_linear": "ffn_down_exps",
}


def write_gguf(folder: Path, dtype: str, path: Path) -> None:
    """For timing only: it has no tokenizer, and the heads are not put in llama.cpp's order."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2**17)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    if "num_local_experts" in config:
        writer.add_expert_count(config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        module, prefix = name.removeprefix("model.").removesuffix(".weight"), ""
        if module.startswith("layers."):
            _, layer, module = module.split(".", 2)
            prefix = f"blk.{layer}."
        # As llama-quantize does, 4 bits leave the embedding and the head wider.
        matrices = "Q8_0" if dtype == "q4_0" and not prefix else dtype.upper()
        kind = gguf.GGMLQuantizationType[matrices if tensor.ndim > 1 else "F32"]
        names = NAMES[module].split()
        for part, values in zip(
            names, tensor.chunk(len(names), -2 if names[1:] else 0), strict=True
        ):
            stored = gguf.quantize(values.float().contiguous().numpy(), kind)
            writer.add_tensor(f"{prefix}{part}.weight", stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rate(model: Path, prompt: int, new: int, threads: int, repeat: int) -> float:
    """Tokens a second in decoding after a prompt, or without `new` ones in the prompt: the best,
    with and without flash attention. Its cache is f16, which is its default."""
    if not shutil.which("llama-bench"):
        raise Failure("llama-bench is not on PATH; build llama.cpp for this machine")
    common = ["-m", model, "-t", threads, "-r", repeat, "-fa", "0,1"]
    test = ["-p", 0, "-n", new, "-d", prompt] if new else ["-p", prompt, "-n", 0]
    results = json.loads(capture(["llama-bench", "-o", "json", *common, *test]))
    return float(max(max(each["samples_ts"]) for each in results))
