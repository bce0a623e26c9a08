"""The programs that are checked and timed, and their inputs, which are drawn where they run."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bench.gpu import tensors
from bench.gpu.tensors import Array, Spec

LEARNING_RATE = 1e-4


def _generator(spec: Spec) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(spec.name.encode()))


def _uniform(spec: Spec, deviation: float = 1.0) -> Array:
    return (_generator(spec).random(spec.shape, np.float32) - 0.5) * (deviation * 12**0.5)


@dataclass(frozen=True)
class AttentionCase:
    """Causal attention. With `grad`, the gradients of the sum of its output times an input `g`."""

    queries: int
    keys: int
    heads: int
    kv_heads: int
    head_size: int
    dtype: str = "bf16"
    batch: int = 1
    grad: bool = False
    softcap: float | None = None

    repeat = 2

    @property
    def name(self) -> str:
        sizes = f"{self.batch}x{self.queries}x{self.keys}-{self.heads}x{self.head_size}"
        words = ["attention", *["grad"] * self.grad, *["softcap"] * bool(self.softcap)]
        return "-".join([*words, sizes, self.dtype])

    @property
    def tolerance(self) -> float:
        return {"f32": 1e-4, "f16": 3e-3, "bf16": 2e-2}[self.dtype]

    @property
    def flops(self) -> int:
        """Of the forward pass, over the pairs that are seen. The backward pass has 2.5 times it."""
        pairs = self.queries * self.keys - self.queries * (self.queries - 1) // 2
        return 4 * self.batch * self.heads * self.head_size * pairs

    def source(self, folder: Path) -> list[object]:
        """Writes the model into a folder, and gives the words that make `compile` take it."""
        q = f"{self.batch}x{self.queries}x{self.heads}x{self.head_size}"
        k = f"{self.batch}x{self.keys}x{self.kv_heads}x{self.head_size}"
        axes = "mw.axes = #mw.axes<batch, length, heads, kv>"
        arguments = [("q", "!q"), ("k", "!k"), ("v", "!k"), *[("g", "!q")] * self.grad]
        signature = ", ".join(f'%{n}: {type} {{mw.name = "{n}", {axes}}}' for n, type in arguments)
        softcap = f"softcap {self.softcap}" if self.softcap else ""
        ending = """%product = arith.mulf %o, %g : !q
            %wide = arith.extf %product : !q to !wide
            %sum = mw.reduce sum %wide [0, 1, 2, 3] : !wide -> tensor<f32>
            return %sum : tensor<f32>"""
        result = 'tensor<f32> {mw.name = "sum"}' if self.grad else '!q {mw.name = "o"}'
        path = folder / "attention.mlir"
        path.write_text(f"""!q = tensor<{q}x{self.dtype}>
          !k = tensor<{k}x{self.dtype}>
          !wide = tensor<{q}xf32>
          func.func @main({signature}) -> ({result}) {{
            %o = mw.attention %q, %k, %v {softcap} causal : !q, !k, !k -> !q
            {ending if self.grad else "return %o : !q"}
          }}""")
        return [path, *["--grad"] * self.grad]

    def values_of(self, spec: Spec) -> Array | None:
        # A positive mean keeps the sum from cancelling, so that it can be compared too.
        return _uniform(spec) + (0.25 if spec.name in ("v", "g") else 0)


@dataclass(frozen=True)
class Llama:
    name: str
    layers: int
    width: int
    mlp: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int

    def write_config(self, folder: Path) -> None:
        config = {
            "model_type": "llama",
            "num_hidden_layers": self.layers,
            "hidden_size": self.width,
            "intermediate_size": self.mlp,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_size,
            "vocab_size": self.vocabulary,
            "max_position_embeddings": 1 << 16,
            "rms_norm_eps": 1e-5,
            "tie_word_embeddings": False,
        }
        (folder / "config.json").write_text(json.dumps(config))

    def write_checkpoint(self, folder: Path) -> None:
        width, queries, keys = (
            self.width,
            *(n * self.head_size for n in (self.heads, self.kv_heads)),
        )
        layer: dict[str, tuple[int, ...]] = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (queries, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, queries),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (self.mlp, width),
            "mlp.up_proj": (self.mlp, width),
            "mlp.down_proj": (width, self.mlp),
        }
        shapes = {
            "model.embed_tokens": (self.vocabulary, width),
            **{
                f"model.layers.{n}.{part}": layer[part]
                for n in range(self.layers)
                for part in layer
            },
            "model.norm": (width,),
            "lm_head": (self.vocabulary, width),
        }

        def draw(spec: Spec) -> Array:
            if len(spec.shape) == 1:
                return 1 + _uniform(spec, 0.1)
            return _uniform(spec, 1 if "embed" in spec.name else spec.shape[1] ** -0.5)

        self.write_config(folder)
        specs = [Spec(f"{name}.weight", "bf16", shape) for name, shape in shapes.items()]
        tensors.write(folder / "model.safetensors", specs, draw)


@dataclass(frozen=True)
class ModelCase:
    """For `decode`, `length` is that of the cache, of which an eighth is not yet filled."""

    model: Llama
    mode: Literal["forward", "grad", "train", "decode"]
    batch: int
    length: int
    dtype: str = "bf16"
    #: A training step updates its state in place, so each execution is a further step.
    repeat: int = 2

    @property
    def name(self) -> str:
        return f"{self.model.name}-{self.mode}-{self.batch}x{self.length}-{self.dtype}"

    @property
    def tolerance(self) -> float:
        return {"f32": 1e-4, "f16": 1e-2, "bf16": 5e-2}[self.dtype]

    @property
    def cached_tokens(self) -> int:
        return self.length - self.length // 8

    def source(self, folder: Path) -> list[object]:
        self.model.write_config(folder)
        sizes = ["--batch", self.batch, "--length", self.length]
        return [folder, "--mode", self.mode, "--dtype", self.dtype, *sizes]

    def values_of(self, spec: Spec) -> Array | None:
        """The optimizer's moments and counters start as zeros, as they do in `train`."""
        filled = np.arange(self.length) < self.cached_tokens
        scalars: dict[str, Any] = {
            "learning_rate": LEARNING_RATE,
            "loss_scale": 1,
            "position_ids": self.cached_tokens,
            "cache_slots": self.cached_tokens,
            "cache.ages": np.where(filled, np.arange(self.length) + 1, 0),
        }
        if spec.name in scalars:
            return np.asarray(scalars[spec.name])
        if spec.name in ("input_ids", "labels"):
            return np.random.default_rng(0).integers(self.model.vocabulary, size=spec.shape)
        if spec.name in ("cache.keys", "cache.values"):
            return _uniform(spec)
        if spec.name.startswith("exp_avg") or spec.name in ("step", "updates", "seed"):
            return None
        raise ValueError(f"{self.name} has an input '{spec.name}', which nothing here fills")


Case = AttentionCase | ModelCase
