"""Records in transformers.txt what transformers computes for the tiny models of ImportTest.cpp.

Needs torch and transformers. For a new case, add a line with a family and fields, and run this.
The base configs, the weights and the tokens are those of TinyModel.h.
"""

import json
import math
import pathlib
import tempfile

import torch
import transformers

RECORD = pathlib.Path(__file__).with_name("transformers.txt")
BASE = {"vocab_size": 11, "hidden_size": 32, "intermediate_size": 12, "num_hidden_layers": 3}
BASE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 64}
GPT2 = {"vocab_size": 11, "n_embd": 32, "n_layer": 3, "n_head": 4, "n_positions": 16}


def fill(name, weight):
    phase = sum(place * letter for place, letter in enumerate(name.encode(), 1))
    index = torch.arange(weight.numel(), dtype=torch.float64)
    is_gain = weight.dim() == 1 and name.endswith("weight")
    weight.copy_((is_gain + 0.3 * torch.sin(phase + 0.37 * index * index)).view_as(weight))


def load(family, fields):
    config = (GPT2 if family == "gpt2" else BASE) | {"model_type": family} | fields
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "config.json").write_text(json.dumps(config))
        config = transformers.AutoConfig.from_pretrained(folder)
    # Only eager attention caps its scores.
    options = {"dtype": torch.float64, "attn_implementation": "eager"}
    return transformers.AutoModelForCausalLM.from_config(config, **options).eval()


@torch.no_grad()
def measure(family, fields):
    """The loss, and the last token's first logit."""
    model = load(family, fields)
    for name, weight in model.named_parameters():
        # GPT-NeoX's checkpoints have their own name for the head.
        fill(name.replace("lm_head", "embed_out") if family == "gpt_neox" else name, weight)
    ids = torch.tensor([(index * index + index // 3) % 11 for index in range(24)]).view(2, 12)
    output = model(input_ids=ids, labels=ids)
    assert math.isfinite(output.loss)
    return f"{output.loss:.6f} {output.logits[-1, -1, 0]:.6f}"


def main():
    lines = []
    for line in RECORD.read_text().splitlines():
        family, fields = line.split()[0], line[line.index("{") :]
        lines.append(f"{family} {measure(family, json.loads(fields))} {fields}\n")
    RECORD.write_text("".join(lines))


if __name__ == "__main__":
    main()
