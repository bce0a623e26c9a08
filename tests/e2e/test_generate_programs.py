"""`generate` takes any step with declared state: StableHLO, ONNX and text IR."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from generation import LENGTHS, generate, left_padded
from jax_programs import lower, named, normal
from onnx_programs import model_of
from tiny_models import VOCABULARY, tiny_model
from tiny_tokenizers import train_tokenizer

PROMPTS = left_padded(LENGTHS)
TABLE, MIX, HEAD = normal(VOCABULARY, 8), normal(8, 8) / 2, normal(8, VOCABULARY)


def greedy(next_logits, count):
    """Continues each prompt alone. `next_logits` takes all of a row's tokens so far."""
    rows = []
    for ids, mask in zip(PROMPTS["input_ids"], PROMPTS["attention_mask"], strict=True):
        tokens = list(ids[mask])
        for _ in range(count):
            tokens.append(int(next_logits(tokens).argmax()))
        rows.append(tokens[-count:])
    return rows


def rnn_step(weights, hidden, token):
    table, mix, head = weights
    hidden = jnp.tanh(table[token] + hidden @ mix)
    return hidden, hidden @ head


def rnn_logits(tokens):
    hidden = np.zeros(8, "f4")
    for token in tokens:
        hidden = np.tanh(TABLE[token] + hidden @ MIX)
    return hidden @ HEAD


def rnn_text(rows=3):
    example = (TABLE, MIX, HEAD), np.zeros((rows, 8), "f4"), np.zeros(rows, "i4")
    return lower(rnn_step, *example).as_text(debug_info=True)


RNN = {"weights": named([TABLE, MIX, HEAD]), "name": "token=input_ids", "state": "hidden=result0"}


@pytest.mark.parametrize(
    ("rows", "options"), [(3, {}), (5, {"mesh": "dp=2,tp=2", "axes": "hidden=batch,mlp"})]
)
def test_a_recurrence_sees_no_padding(meshwright, rows, options):
    tokens, _ = generate(meshwright, rnn_text(rows), PROMPTS, 9, **RNN, **options)
    np.testing.assert_array_equal(tokens, greedy(rnn_logits, 9))


@pytest.mark.parametrize("mesh", [None, "dp=3"])
def test_state_may_move_from_one_argument_to_another(meshwright, mesh):
    """Two states swap, and a third is the last input, whose old value gives the logits."""

    def step(table, even, odd, last, token):
        return last, odd, jnp.tanh(even + table[token]), odd + table[token]

    def whole(tokens):
        state = [np.zeros(VOCABULARY, "f4")] * 3
        for token in tokens:
            logits, *state = step(table, *state, token)
        return logits

    table, zeros = normal(VOCABULARY, VOCABULARY), np.zeros((3, VOCABULARY), "f4")
    text = lower(step, table, zeros, zeros, zeros, np.zeros(3, "i4")).as_text()
    options = {"name": "arg4=input_ids", "state": "arg1..arg3=result1..result3", "mesh": mesh}
    options |= {"weights": named([table]), "axes": "arg1..arg3=batch,_"}
    tokens, _ = generate(meshwright, text, PROMPTS, 9, **options)
    np.testing.assert_array_equal(tokens, greedy(whole, 9))


def test_an_onnx_step(meshwright, tmp_path):
    graph = """rnn (int64[batch] input_ids, float[batch, 8] past) => (float[batch, 61] logits,
                                                                     float[batch, 8] present) {
      embedded = Gather(table, input_ids)
      sum = Gemm(past, mix, embedded)
      present = Tanh(sum)
      logits = MatMul(present, head)
    }"""
    onnx.save(model_of(graph, table=TABLE, mix=MIX, head=HEAD), tmp_path / "rnn.onnx")
    expected = np.array(greedy(rnn_logits, 9))
    end = expected[1, 2]
    tokens, stats = generate(
        meshwright, tmp_path / "rnn.onnx", PROMPTS, 9, state="past=present", batch=3, end_token=end
    )
    ended = (expected == end).cumsum(1) - (expected == end) > 0
    np.testing.assert_array_equal(tokens, np.where(ended, end, expected)[:, : tokens.shape[1]])
    assert stats["rows"][1]["stop"] == "end_token"
    assert "argument 1 takes a second buffer and a copy" in str(stats["notes"])


def test_a_cache_that_the_step_indexes_by_position(meshwright):
    slots = 14

    def step(table, head, cache, token, position):
        x = table[token[:, 0]]
        cache = cache.at[jnp.arange(3), position[:, 0]].set(x)
        scores = jnp.where(jnp.arange(slots) <= position, jnp.einsum("be,bse->bs", x, cache), -1e30)
        mixed = jnp.einsum("bs,bse->be", jax.nn.softmax(scores / 8), cache)
        return (mixed @ head)[:, None], cache

    def whole(tokens):
        x = TABLE[tokens]
        return jax.nn.softmax(x @ x[-1] / 8) @ x @ HEAD

    ids = np.zeros((3, 1), "i4")
    text = lower(step, TABLE, HEAD, np.zeros((3, slots, 8), "f4"), ids, ids).as_text()
    options = {"weights": named([TABLE, HEAD]), "state": "arg2=result1"}
    options |= {"name": ["arg3=input_ids", "arg4=position_ids"]}
    tokens, stats = generate(meshwright, text, PROMPTS, 6, length=slots, **options)
    expected = np.array(greedy(whole, 6))
    expected[0, 4:] = 0
    np.testing.assert_array_equal(tokens, expected)
    assert [row["stop"] for row in stats["rows"]] == ["cache_full", *["max_new_tokens"] * 2]
    assert "give that number with --length" in str(
        generate(meshwright, text, PROMPTS, 1, **options)[1]["notes"]
    )


@pytest.mark.parametrize(
    ("family", "mode"),
    [("llama", {"mode": "decode"}), ("mistral", {"mode": "prefill", "piece": 4})],
)
def test_imported_text_generates_as_its_folder_does(meshwright, tmp_path, family, mode):
    model = tiny_model(tmp_path / "model", family)
    text = meshwright("import", model, batch=3, length=20, **mode).stdout
    expected, _ = generate(meshwright, model, PROMPTS, 10)
    tokens, stats = generate(meshwright, text, PROMPTS, 12, weights=model, mesh="tp=2,sp=2")
    np.testing.assert_array_equal(tokens[:, :10], expected)
    assert stats["rows"][0]["stop"] == "cache_full"


def test_a_program_takes_its_tokenizer_from_the_folder_of_its_weights(meshwright, tmp_path):
    tokenizer = train_tokenizer("gpt2", size=300)
    model = tiny_model(tmp_path / "model", vocab_size=tokenizer.get_vocab_size())
    tokenizer.save(str(model / "tokenizer.json"))
    text = meshwright("import", model, mode="decode", length=32).stdout
    options = {"prompt": "the class of", "max_new_tokens": 5, "json": True}
    got = meshwright("generate", text, weights=model, **options)
    assert got.stdout == meshwright("generate", model, **options).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": None}, "declares no state"),
        ({"name": None}, "needs an input called 'input_ids'"),
        ({"weights": named([TABLE, MIX])}, "has no value for the argument 'arg2'"),
        ({"name": "arg2=input_ids"}, r"'input_ids' is f32\[8, 61\], but generate needs integers"),
        ({"prefill_chunk": 2}, "options for prefill alone cannot change"),
        ({"inputs": left_padded([1] * 4)}, "there are 4 prompts, but the program takes 3 rows"),
        ({"inputs": {"input_ids": [[VOCABULARY]]}}, "holds the token 61"),
        ({"inputs": None, "prompt": "a"}, "has no tokenizer"),
    ],
)
def test_bad_input_is_refused(meshwright, tmp_path, options, message):
    good = RNN | {"inputs": PROMPTS, "outputs": tmp_path / "out", "max_new_tokens": 1}
    meshwright.fails("generate", rnn_text(), match=message, **good | options)
    assert not (tmp_path / "out").exists()
