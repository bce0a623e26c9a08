"""PyTorch's results and times for a case, on the same inputs. The harness starts this process."""

import json
import pickle
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from bench.gpu import tensors
from bench.gpu.cases import LEARNING_RATE, AttentionCase, Case, ModelCase
from bench.gpu.harness import UNAVAILABLE
from bench.gpu.speed import REPEAT, WARM_UPS

Tensors = dict[str, Any]


def unavailable(reason: str) -> NoReturn:
    print(reason)
    sys.exit(UNAVAILABLE)


try:
    import torch
except ImportError:
    unavailable("PyTorch is not installed")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def attention(case: AttentionCase, inputs: Tensors, dtype: Any) -> Callable[[], Tensors]:
    """PyTorch's own layout has the heads before the length. Converting to it is not timed."""
    own = {name: x.to(dtype).transpose(1, 2).contiguous() for name, x in inputs.items()}
    operands = [own[name].requires_grad_(case.grad) for name in "qkv"]
    groups, is_exact = case.heads // case.kv_heads, dtype == torch.float32
    # A lone query sees all keys. PyTorch's own causal mask is ours only if the lengths are equal.
    is_plain = not case.softcap and case.queries in (1, case.keys)

    def attend(q: Any, k: Any, v: Any) -> Any:
        if is_exact:  # Its one fused kernel for f32 takes no groups.
            k, v = k.repeat_interleave(groups, 1), v.repeat_interleave(groups, 1)
        if is_plain:
            return torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=case.queries > 1, enable_gqa=k.shape[1] != q.shape[1]
            )
        scores = q @ k.mT * case.head_size**-0.5
        if case.softcap:
            scores = case.softcap * torch.tanh(scores / case.softcap)
        seen = torch.ones_like(scores[0, 0], dtype=torch.bool).tril(case.keys - case.queries)
        return scores.masked_fill(~seen, -torch.inf).softmax(-1) @ v

    def work() -> Tensors:
        output = attend(*operands)
        if not case.grad:
            return {"o": output.transpose(1, 2)}
        grads = [*torch.autograd.grad(output, operands, own["g"]), output]
        return {f"grad.{name}": x.transpose(1, 2) for name, x in zip("qkvg", grads, strict=True)}

    return work


def language_model(
    case: ModelCase, inputs: Tensors, weights: Path, dtype: Any
) -> Callable[[], Tensors]:
    try:
        from transformers import AutoModelForCausalLM, DynamicCache
    except ImportError:
        unavailable("transformers is not installed")
    master = torch.float32 if case.mode == "train" else dtype
    model: Any = AutoModelForCausalLM.from_pretrained(weights, dtype=master)
    model, ids = model.to(DEVICE), inputs["input_ids"]

    def gradients() -> Tensors:
        model.zero_grad()
        with torch.autocast(DEVICE, dtype, enabled=dtype != master):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        return {"loss": loss, **{f"grad.{name}": x.grad for name, x in model.named_parameters()}}

    def logits() -> dict[str, Any]:
        with torch.no_grad():
            return {"logits": model(ids, use_cache=False).logits}

    if case.mode == "forward":
        return logits
    if case.mode == "grad":
        return gradients
    if case.mode == "decode":
        cache = DynamicCache()
        for layer, pair in enumerate(
            zip(inputs["cache.keys"], inputs["cache.values"], strict=True)
        ):
            keys, values = (x[:, :, : case.cached_tokens].to(dtype) for x in pair)
            cache.update(keys, values, layer)

        def decode() -> Tensors:
            with torch.no_grad():
                logits = model(ids, past_key_values=cache).logits
            cache.crop(-1)
            return {"logits": logits[:, -1]}

        return decode

    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0, fused=True)

    def step() -> Tensors:
        loss = gradients()["loss"]
        norm = torch.nn.utils.get_total_norm([x.grad for x in model.parameters()])
        optimizer.step()
        # The count of updates is an input of our step, and so is the same in each execution.
        torch._foreach_zero_([state["step"] for state in optimizer.state.values()])
        return {"loss": loss, "gradient_norm": norm}

    return step


def prepare(case: Case, inputs: Path, weights: Path, dtype: Any) -> Callable[[], Tensors]:
    given = {
        name: torch.from_numpy(tensors.widened(stored)).to(DEVICE)
        for name, stored in tensors.read(inputs).items()
        if not name.startswith("exp_avg")
    }
    if isinstance(case, AttentionCase):
        return attention(case, given, dtype)
    return language_model(case, given, weights, dtype)


def write_results(case: Case, work: Callable[[], Tensors], path: Path) -> None:
    for _ in range(case.repeat - 1):
        work()
    results = {name: x.detach().float().cpu().numpy() for name, x in work().items()}
    specs = [tensors.Spec(name, "f32", x.shape) for name, x in results.items()]
    tensors.write(path, specs, lambda spec: results[spec.name])


def median_seconds(work: Callable[[], Tensors]) -> float:
    """By the host's clock and with a wait after each execution, as ours are timed."""
    times = []
    for _ in range(WARM_UPS + REPEAT):
        start = time.perf_counter()
        work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_UPS:])


def main() -> None:
    task, case, inputs, weights, answer = pickle.loads(Path(sys.argv[1]).read_bytes())
    if task == "results":
        return write_results(case, prepare(case, inputs, weights, torch.float32), answer)
    work = prepare(case, inputs, weights, DTYPES[case.dtype])
    kernels = torch.nn.attention.SDPBackend
    if task == "cudnn" and DEVICE != "cuda":
        unavailable("PyTorch finds no GPU for cuDNN")
    if pinned := {"flash": kernels.FLASH_ATTENTION, "cudnn": kernels.CUDNN_ATTENTION}.get(task):
        with torch.nn.attention.sdpa_kernel(pinned):
            seconds = median_seconds(work)
    else:
        seconds = median_seconds(work)
    answer.write_text(
        json.dumps({"seconds": seconds, "device": DEVICE, "torch": torch.__version__})
    )


if __name__ == "__main__":
    main()
