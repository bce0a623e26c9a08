"""What the contenders compute: each gets the same inputs, and names its outputs alike.

Inputs are f32 arrays, which a contender rounds to the workload's type before it is timed.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

Tensors = dict[str, NDArray[Any]]
LEARNING_RATE = 1e-5


def _write_program(scratch: Path, text: str) -> Path:
    path = scratch / "program.mlir"
    path.write_text(text)
    return path


@dataclass(frozen=True)
class Matmul:
    """c[m, n] from a and b, whose dimensions are in the order of `left` and `right`."""

    m: int
    n: int
    k: int
    left: str = "mk"
    right: str = "nk"
    dtype: str = "f32"

    def shape(self, letters: str) -> list[int]:
        return [getattr(self, letter) for letter in letters]

    def model(self, scratch: Path) -> Path:
        a, b, c = (
            "tensor<{}x{}x{}>".format(*self.shape(letters), self.dtype)
            for letters in (self.left, self.right, "mn")
        )
        text = f"""
            func.func @main(%a: {a} {{mw.name = "a"}}, %b: {b} {{mw.name = "b"}})
                -> ({c} {{mw.name = "c"}}) {{
              %c = mw.einsum "{self.left},{self.right}->mn" %a, %b : {a}, {b} -> {c}
              return %c : {c}
            }}"""
        return _write_program(scratch, text)

    def inputs(self) -> Tensors:
        random = np.random.default_rng(0)
        shapes = {"a": self.shape(self.left), "b": self.shape(self.right)}
        return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    def flags(self) -> list[str]:
        return []

    def flops(self) -> float:
        return 2 * self.m * self.n * self.k

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k} {self.left},{self.right} {self.dtype}"


@dataclass(frozen=True)
class Mlp:
    """One row of tokens through two matmuls, four times as wide between them."""

    length: int
    width: int
    dtype = "f32"

    def model(self, scratch: Path) -> Path:
        text = f"""
            !x = tensor<{self.length}x{self.width}xf32>
            !h = tensor<{self.length}x{4 * self.width}xf32>
            !w = tensor<{self.width}x{4 * self.width}xf32>
            func.func @main(%x: !x {{mw.name = "x", mw.axes = #mw.axes<length, embed>}},
                            %w: !w {{mw.name = "w", mw.axes = #mw.axes<embed, mlp>}})
                -> (!x {{mw.name = "y", mw.axes = #mw.axes<length, embed>}}) {{
              %up = mw.einsum "te,ef->tf" %x, %w : !x, !w -> !h
              %wide = mw.constrain %up <length, mlp> : !h
              %bent = math.tanh %wide : !h
              %y = mw.einsum "tf,ef->te" %bent, %w : !h, !w -> !x
              return %y : !x
            }}"""
        return _write_program(scratch, text)

    def inputs(self) -> Tensors:
        random = np.random.default_rng(0)
        shapes = {"x": (self.length, self.width), "w": (self.width, 4 * self.width)}
        return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    def flags(self) -> list[str]:
        return []

    def flops(self) -> float:
        return 16 * self.length * self.width**2


@dataclass(frozen=True)
class Attention:
    """Causal. With `grad`, the gradients of the sum of the output's squares."""

    length: int
    heads: int
    size: int
    grad: bool = False
    dtype: str = "f32"
    window: int | None = None
    document: int | None = None
    """The length of each of the documents that are packed into the row."""

    def model(self, scratch: Path) -> Path:
        arguments = ", ".join(
            f'%{name}: !x {{mw.name = "{name}", mw.axes = #mw.axes<batch, length, heads, kv>}}'
            for name in "qkv"
        )
        clauses = f"causal window {self.window}" if self.window else "causal"
        if self.document:
            arguments += ', %ids: !ids {mw.name = "documents"}'
            clauses += " documents(%ids : !ids)"
        loss = f'%loss = mw.einsum "blhd,blhd->" %o, %o : !x, !x -> tensor<{self.dtype}>'
        name, result = ("loss", f"tensor<{self.dtype}>") if self.grad else ("o", "!x")
        text = f"""
            !x = tensor<1x{self.length}x{self.heads}x{self.size}x{self.dtype}>
            !ids = tensor<1x{self.length}xi64>
            func.func @main({arguments}) -> ({result} {{mw.name = "{name}"}}) {{
              %o = mw.attention %q, %k, %v {clauses} : !x, !x, !x -> !x
              {loss if self.grad else ""}
              return %{name} : {result}
            }}"""
        return _write_program(scratch, text)

    def inputs(self) -> Tensors:
        random, shape = np.random.default_rng(0), (1, self.length, self.heads, self.size)
        tensors: Tensors = {name: random.standard_normal(shape, np.float32) for name in "qkv"}
        if self.document:
            tensors["documents"] = np.arange(self.length)[None] // self.document
        return tensors

    def flags(self) -> list[str]:
        return ["--grad"] if self.grad else []

    def flops(self) -> float:
        """Of the causal half. The backward pass counts as 2.5 forward ones."""
        pairs = self.length * (self.length + 1) // 2
        return 4 * pairs * self.heads * self.size * (3.5 if self.grad else 1)


@dataclass(frozen=True)
class ExportedAttention(Attention):
    """The same, as JAX exports it when it is written with einsums and a softmax."""

    def model(self, scratch: Path) -> Path:
        import jax
        import jax.numpy as jnp

        def attend(q: Any, k: Any, v: Any) -> Any:
            scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / self.size**0.5
            sees = jnp.tril(jnp.ones((self.length, self.length), bool))
            weights = jax.nn.softmax(jnp.where(sees, scores, jnp.finfo(jnp.float32).min))
            return jnp.einsum("bhqk,bkhd->bqhd", weights, v)

        return _write_program(scratch, jax.jit(attend).lower(*self.inputs().values()).as_text())

    def inputs(self) -> Tensors:
        return {f"arg{index}": x for index, x in enumerate(super().inputs().values())}


@dataclass(frozen=True)
class DeltaRule:
    """The gradients of the sum of the squares of a gated delta rule's outputs."""

    length: int
    heads: int
    size: int
    dtype = "f32"

    def model(self, scratch: Path) -> Path:
        tokens = f"1x{self.length}x{self.heads}"
        text = f"""
            !k = tensor<{tokens}x{self.size}xf32>
            !v = tensor<{tokens}x1x{self.size}xf32>
            !g = tensor<{tokens}x1xf32>
            !state = tensor<1x{self.heads}x1x{self.size}x{self.size}xf32>
            func.func @main(%q: !k {{mw.name = "q", mw.axes = #mw.axes<batch, length, heads, kv>}},
                            %k: !k {{mw.name = "k"}}, %v: !v {{mw.name = "v"}},
                            %g: !g {{mw.name = "g"}}, %beta: !g {{mw.name = "beta"}})
                -> (tensor<f32> {{mw.name = "loss"}}) {{
              %o, %last = mw.recurrence %q, %k, %v decay(%g : !g) delta(%beta : !g)
                  : !k, !k, !v -> !v, !state
              %loss = mw.einsum "blhge,blhge->" %o, %o : !v, !v -> tensor<f32>
              return %loss : tensor<f32>
            }}"""
        return _write_program(scratch, text)

    def inputs(self) -> Tensors:
        random, tokens = np.random.default_rng(0), (1, self.length, self.heads)
        q, k, v = random.standard_normal((3, *tokens, self.size), np.float32) / self.size**0.5
        g, beta = random.random((2, *tokens, 1), np.float32)
        return {"q": q, "k": k, "v": v[..., None, :], "g": -g / 10, "beta": beta}

    def flags(self) -> list[str]:
        return ["--grad"]

    def flops(self) -> float:
        """As transformers takes it: five matmuls within each chunk of 64, and three with the state.
        The backward pass counts as two forward ones."""
        return 3 * 2 * self.length * self.heads * self.size * (5 * 64 + 3 * self.size)


@dataclass(frozen=True)
class LanguageModel:
    """A decoder in f32, on one row of English: its logits, gradients, or an AdamW step."""

    folder: Path
    length: int
    mode: Literal["forward", "grad", "train"] = "forward"
    adapter: Path | None = None
    """A LoRA adapter, which is then all that is trained."""
    dtype = "f32"

    def model(self, scratch: Path) -> Path:
        return self.folder

    def inputs(self) -> Tensors:
        """Python's language reference. Random tokens can set off a trained model's massive
        activations halfway, and there f32 gradients have only three digits."""
        tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        ids = tokenizer.encode(topics["compound"] + topics["types"]).ids
        return {"input_ids": np.resize(ids, (1, self.length))}

    def flags(self) -> list[str]:
        adapter = ["--adapter", str(self.adapter)] if self.adapter else []
        return ["--dtype", "f32", "--mode", self.mode, *adapter]

    def flops(self) -> float:
        """No recomputation counts, but that of attention's scores."""
        config, backward = self.config(), self.mode != "forward"
        size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        attention = Attention(self.length, config["num_attention_heads"], size, backward)
        passes = 1 if not backward else 2 if self.adapter else 3
        matmuls = 2 * self.length * self.matrix_weights() * passes
        return float(matmuls + config["num_hidden_layers"] * attention.flops())

    def experts(self) -> int:
        return int(self.config().get("num_local_experts", 0))

    def matrix_weights(self) -> int:
        """Those that one token meets: of the experts, only the chosen ones count."""
        config = self.config()
        width, heads = config["hidden_size"], config["num_attention_heads"]
        size = config.get("head_dim") or width // heads
        mlp = 3 * config["intermediate_size"] * config.get("num_experts_per_tok", 1)
        layer = 2 * (heads + config["num_key_value_heads"]) * size + mlp + self.experts()
        return int(width * (config["num_hidden_layers"] * layer + config["vocab_size"]))

    def config(self) -> Any:
        return json.loads((self.folder / "config.json").read_text())


Workload = Matmul | Attention | DeltaRule | LanguageModel
"""What peers compute too."""
AnyWorkload = Workload | Mlp


def trains(workload: AnyWorkload) -> bool:
    return isinstance(workload, LanguageModel) and workload.mode == "train"
