"""What the contenders compute: each gets the same inputs, and names its outputs alike."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Attention:
    """Causal, in f32. With `grad`, the gradients of the sum of the output's squares."""

    length: int
    heads: int
    size: int
    grad: bool = False

    def model(self, scratch: Path) -> Path:
        heads = f"tensor<1x{self.length}x{self.heads}x{self.size}xf32>"
        arguments = ", ".join(
            f'%{name}: !x {{mw.name = "{name}", mw.axes = #mw.axes<batch, length, heads, kv>}}'
            for name in "qkv"
        )
        loss = '%loss = mw.einsum "blhd,blhd->" %o, %o : !x, !x -> tensor<f32>'
        name, result = ("loss", "tensor<f32>") if self.grad else ("o", "!x")
        path = scratch / "attention.mlir"
        path.write_text(f"""
            !x = {heads}
            func.func @main({arguments}) -> ({result} {{mw.name = "{name}"}}) {{
              %o = mw.attention %q, %k, %v causal : !x, !x, !x -> !x
              {loss if self.grad else ""}
              return %{name} : {result}
            }}""")
        return path

    def inputs(self) -> Tensors:
        random, shape = np.random.default_rng(0), (1, self.length, self.heads, self.size)
        return {name: random.standard_normal(shape, np.float32) for name in "qkv"}

    def flags(self) -> list[str]:
        return ["--grad"] if self.grad else []

    def flops(self) -> int:
        """What is needed: no masked pair and no recomputation counts."""
        pairs = self.length * (self.length + 1) // 2
        return 4 * pairs * self.heads * self.size * (3 if self.grad else 1)


@dataclass(frozen=True)
class LanguageModel:
    """A Llama in f32, on one row of random tokens: all its logits, or its loss and gradients."""

    folder: Path
    length: int
    grad: bool = False

    def model(self, scratch: Path) -> Path:
        return self.folder

    def inputs(self) -> Tensors:
        random = np.random.default_rng(0)
        return {"input_ids": random.integers(self._config()["vocab_size"], size=(1, self.length))}

    def flags(self) -> list[str]:
        return ["--dtype", "f32", *(["--grad"] if self.grad else [])]

    def flops(self) -> int:
        config = self._config()
        width, heads = config["hidden_size"], config["num_attention_heads"]
        size = config.get("head_dim") or width // heads
        projections = 2 * (heads + config["num_key_value_heads"]) * size * width
        layer = 2 * self.length * (projections + 3 * width * config["intermediate_size"])
        layer += Attention(self.length, heads, size).flops()
        logits = 2 * self.length * width * config["vocab_size"]
        return int(config["num_hidden_layers"] * layer + logits) * (3 if self.grad else 1)

    def _config(self) -> Any:
        return json.loads((self.folder / "config.json").read_text())


Workload = Attention | LanguageModel
