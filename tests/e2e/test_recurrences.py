"""Linear recurrences, and the families that have them, are right wherever the length is cut."""

import numpy as np
import pytest
from attention_programs import tensor
from configs import QWEN_3_NEXT
from generation import expect_greedy, generate, left_padded
from tiny_models import (
    HYBRID_FAMILIES,
    random_tokens,
    tiny_config,
    tiny_model,
    tiny_weights,
    write_folder,
)
from training import train


def recurrence(length, delta=True, heads=2, groups=2, keys=8, values=6):
    """Its results are the sum of the outputs' squares, the outputs, and the last state."""
    k, v, g = ([1, length, heads, *last] for last in ([keys], [groups, values], [groups]))
    k, v, g, s = (tensor(shape, "f32") for shape in (k, v, g, [1, heads, groups, keys, values]))
    axes = "mw.axes = #mw.axes<batch, length, heads, _, _>"
    return f"""
        func.func @main(%q: {k}, %k: {k}, %v: {v} {{{axes}}}, %g: {g}, %beta: {g}, %first: {s})
            -> (tensor<f32>, {v}, {s}) {{
          %o, %last = mw.recurrence %q, %k, %v decay(%g : {g})
              {f"delta(%beta : {g})" if delta else ""} from(%first : {s})
              : {k}, {k}, {v} -> {v}, {s}
          %loss = mw.einsum "blhge,blhge->" %o, %o : {v}, {v} -> tensor<f32>
          return %loss, %o, %last : tensor<f32>, {v}, {s}
        }}"""


def token_by_token(q, k, v, g, beta, first, delta):
    import jax
    import jax.numpy as jnp

    def step(state, token):
        q, k, v, g, beta = token
        state = state * jnp.exp(g)[..., None, None]
        if delta:
            v = beta[..., None] * (v - jnp.einsum("bhd,bhgde->bhge", k, state))
        state = state + jnp.einsum("bhd,bhge->bhgde", k, v)
        return state, jnp.einsum("bhd,bhgde->bhge", q, state)

    last, outputs = jax.lax.scan(step, first, [x.swapaxes(0, 1) for x in (q, k, v, g, beta)])
    return jnp.square(outputs).sum(), (outputs.swapaxes(0, 1), last)


@pytest.mark.parametrize("mesh", [None, "sp=3", "sp=7,tp=2"])
@pytest.mark.parametrize("delta", [True, False], ids=["delta", "mamba"])
def test_values_and_gradients_are_those_of_a_scan_in_jax(run_on_each_target, delta, mesh):
    import jax

    random = np.random.default_rng(0)
    q, k = random.normal(size=(2, 1, 150, 2, 8))
    k[:, 40:110] = k[:, 40:41]  # Equal keys make powers of the chunk's matrix grow most.
    g, beta = random.uniform(0, 1, (2, 1, 150, 2, 2))
    g[:, [7, 50, 51, 149]] = np.inf
    v, first = random.normal(size=(1, 150, 2, 2, 6)), random.normal(size=(1, 2, 2, 8, 6))
    arguments = [
        np.float32(x)
        for x in (q, k / np.linalg.norm(k, axis=3)[..., None], v, -g / 20, beta, first)
    ]
    inputs = {f"arg{index}": x for index, x in enumerate(arguments)}
    done = run_on_each_target(recurrence(150, delta), inputs=inputs, grad=True, mesh=mesh)

    with_gradients = jax.value_and_grad(token_by_token, range(6), has_aux=True)
    (_, results), gradients = with_gradients(*arguments, delta)
    names = ["result1", "result2", *(f"grad.{name}" for name in inputs)]
    for name, expected in zip(names, [*results, *gradients], strict=True):
        np.testing.assert_allclose(
            done[name], expected, atol=2e-5 * abs(expected).max(), err_msg=name
        )


def test_traffic_is_the_same_at_any_length_and_logarithmic_in_the_mesh(meshwright):
    def sent(length, devices):
        report = meshwright.explain(recurrence(length), grad=True, mesh=f"sp={devices}")
        return report["sent_bytes_per_device"]

    assert sent(2**10, 8) == sent(2**20, 8)
    assert sent(2**20, 64) < 2 * sent(2**20, 8)


@pytest.mark.parametrize(
    ("family", "mesh", "dtype"),
    list(
        zip(
            HYBRID_FAMILIES,
            ["ep=2,sp=3", "tp=4,sp=2", "fsdp=2,sp=5"],
            ["f32", "bf16", "f64"],
            strict=True,
        )
    ),
)
def test_gradients_of_packed_rows_pass_the_check(meshwright, tmp_path, family, mesh, dtype):
    positions = np.concatenate([np.arange(size) for size in (1, 13, 2, 1, 40, 18)])
    inputs = {"input_ids": random_tokens(2, 75), "position_ids": np.stack([positions] * 2)}
    model = tiny_model(tmp_path / "model", family)
    meshwright.check(model, inputs=inputs, grad=True, mesh=mesh, dtype=dtype)


@pytest.mark.parametrize("mesh", [None, "sp=4"])
def test_documents_and_padding_change_no_logits(meshwright, tmp_path, mesh):
    model, ids = tiny_model(tmp_path / "model", "qwen3_5_text"), random_tokens(1, 64)
    # Padding at both ends, within the convolution's reach, and over whole shards.
    real = ~np.isin(np.arange(64), [0, 1, 5, 7, 8, *range(15, 36), 44, 63])
    positions = np.zeros(64, np.int64)
    positions[real] = [*range(17), *range(real.sum() - 17)]
    inputs = {"input_ids": ids, "attention_mask": real[None], "position_ids": positions[None]}
    logits = meshwright.run(model, inputs=inputs, mesh=mesh)["logits"][:, real]
    for part in slice(17), slice(17, None):
        alone = meshwright.run(model, inputs={"input_ids": ids[:, real][:, part]})["logits"]
        np.testing.assert_allclose(logits[:, part], alone, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "mesh", "chunk"),
    list(zip(HYBRID_FAMILIES, ["ep=2,tp=2", "tp=2,sp=3", "dp=3"], [4, 50, 1], strict=True)),
)
def test_tokens_are_those_of_a_whole_pass(meshwright, tmp_path, family, mesh, chunk):
    model, inputs = tiny_model(tmp_path / "model", family), left_padded([41, 2, 7])
    options = {"mesh": mesh, "prefill_chunk": chunk, "ignore_end_tokens": True}
    expect_greedy(meshwright, model, inputs, generate(meshwright, model, inputs, 9, **options)[0])


def test_training_writes_the_hubs_tensors(meshwright, tmp_path):
    config = tiny_config("qwen3_next")
    weights = tiny_weights(config)
    model = write_folder(tmp_path / "model", config, weights)
    done = train(
        meshwright,
        model,
        inputs={"input_ids": random_tokens(4, 40)},
        batch=4,
        steps=1,
        lr=1e-3,
        mesh="tp=2,sp=2",
    )
    assert done.weights.keys() == weights.keys()
    for name, weight in weights.items():
        assert 0 < np.abs(done.weights[name] - weight).max() < 1.1e-3, name


def test_qwen3_next_is_counted_and_checked(meshwright, tmp_path):
    model = write_folder(tmp_path / "model", QWEN_3_NEXT)
    assert meshwright.explain(model)["parameters"] == 79_674_391_296
    meshwright.check(model, shrink=True, grad=True, mesh="tp=2,sp=2")


def test_the_recurrent_state_is_sharded_and_does_not_grow(meshwright, tmp_path):
    model = write_folder(tmp_path / "model", QWEN_3_NEXT)
    short, long = (
        meshwright.explain(model, mode="decode", length=length, mesh="tp=2")["memory"]["kv_cache"]
        for length in (1024, 2048)
    )
    assert 2 * (2 * short - long) == 36 * 4 * (32 * 128 * 128 + 3 * 8192)


def test_activations_do_not_grow_with_the_mesh(meshwright, tmp_path):
    model = write_folder(tmp_path / "model", QWEN_3_NEXT)
    few, many = (
        meshwright.explain(model, grad=True, length=8192 * sp, mesh=f"sp={sp}")["memory"][
            "activations"
        ]
        for sp in (4, 256)
    )
    assert many == pytest.approx(few, rel=0.15)
