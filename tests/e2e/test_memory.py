"""What `explain` predicts is what a run takes, and large programs take no more than they must."""

import numpy as np
import pytest
from attention_programs import FORMS, attention
from tiny_models import tiny_config, tiny_model, write_folder

MIB = 2**20


@pytest.mark.parametrize(
    ("mesh", "form"),
    [(None, "auto"), ("dp=2,tp=3", "auto"), ("fsdp=2,tp=2,sp=2", "ring"), ("sp=4", "hybrid")],
)
def test_explain_agrees_exactly_with_the_run(meshwright, tmp_path, mesh, form):
    model = tiny_model(tmp_path / "llama")
    options = {"mesh": mesh, "attention": form, "batch": 3, "length": 41}
    predicted, real = meshwright.explain(model, **options), meshwright.run(model, **options).stats
    for key in ["peak_bytes_per_device", "sent_bytes_per_device", "memory", "collectives"]:
        assert predicted[key] == real[key], key
    assert sum(real["memory"].values()) == real["peak_bytes_per_device"]
    assert sum(each["sent_bytes"] for each in real["collectives"]) == real["sent_bytes_per_device"]
    assert bool(real["collectives"]) == bool(mesh)


@pytest.mark.parametrize(
    ("sizes", "length"),
    [
        pytest.param({"intermediate_size": 2**15, "num_hidden_layers": 16}, 8, id="weights"),
        pytest.param({"vocab_size": 2**15}, 1536, id="activations"),
    ],
)
def test_resident_memory_bears_the_peak_out(meshwright, tmp_path, sizes, length):
    def measure(config, length):
        model = write_folder(meshwright.path(), config)
        options = {"mesh": "tp=2", "length": length}
        peak = meshwright.explain(model, **options)["peak_bytes_per_device"]
        return np.array([2 * peak, meshwright.resident(model, random_weights=True, **options)])

    # The difference from a tiny model leaves out the compiler and its libraries.
    planned, resident = measure(tiny_config(**sizes), length) - measure(tiny_config(), 8)
    assert planned > 180 * MIB
    assert resident == pytest.approx(planned, rel=0.1)


def test_attention_over_131072_tokens_runs_in_512_mib(meshwright):
    shape = (1, 131072, 1, 64)
    # The window saves time. What it saves in memory is added back.
    windowed, causal = (attention(shape, shape, mask) for mask in ["causal window 256", "causal"])
    peaks = [
        meshwright.explain(each, mesh="sp=2")["peak_bytes_per_device"]
        for each in (windowed, causal)
    ]
    assert meshwright.resident(windowed, mesh="sp=2") + 2 * (peaks[1] - peaks[0]) < 512 * MIB


@pytest.mark.parametrize("form", FORMS)
def test_only_the_standard_form_grows_with_the_square_of_the_length(meshwright, form):
    def peak(length):
        program = attention((1, length, 4, 64), (1, length, 4, 64), "causal")
        return meshwright.explain(program, mesh="sp=4", attention=form)["peak_bytes_per_device"]

    growth = peak(2**17) / peak(2**16)
    assert growth == pytest.approx(4 if form == "standard" else 2, rel=0.05)


# Element (i, j) of %big is (i + j) % 4. Attention and a gather each read it from memory.
PAST_32_BITS = """
    !big = tensor<46400x46400xi8>
    !x = tensor<1x46400x1x1xf32>
    func.func @main(%v: !x, %last: tensor<i64>) -> (!x, tensor<46400xi8>) {
      %i = mw.iota 0 : !big
      %j = mw.iota 1 : !big
      %three = arith.constant dense<3> : !big
      %sum = arith.addi %i, %j : !big
      %big = arith.andi %sum, %three : !big
      %zero = arith.constant dense<0.0> : !x
      %o = mw.attention %zero, %zero, %v causal window 4 with(%big "qk" : !big) mask(%x: i8) {
        %one = arith.constant 1 : i8
        %seen = arith.cmpi eq, %x, %one : i8
        mw.yield %seen : i1
      } : !x, !x, !x -> !x
      %row = mw.gather "ij,->j" %big, %last : !big, tensor<i64> -> tensor<46400xi8>
      return %o, %row : !x, tensor<46400xi8>
    }"""


def test_offsets_reach_past_32_bits(meshwright):
    places = np.arange(46400)
    inputs = {"arg0": places.reshape(1, -1, 1, 1).astype(np.float32), "arg1": places[-1]}
    done = meshwright.run(PAST_32_BITS, inputs=inputs)
    assert done.stats["peak_bytes_per_device"] > 2**31
    np.testing.assert_array_equal(done["result1"], (places[-1] + places) % 4)
    seen = places - (2 * places - 1) % 4
    np.testing.assert_array_equal(done["result0"].ravel()[3:], seen[3:])
