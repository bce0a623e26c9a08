"""One declaration of each option serves the command line, Python and the cache's key."""

import numpy as np
import pytest
from command import LAYERS, RING
from tiny_models import tiny_model


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"block": 64}, {"block": "64"}),
        ({"block": np.int32(64), "attention": " Ring "}, {"block": "64", "attention": "ring"}),
        ({"token_block": "none", "sweep": 1}, {"token_block": "none", "sweep": True}),
        ({"memory": 2.0**30, "sweep": 0, "remat": None}, {"memory": "1GiB"}),
        ({"seed": 2**64 - 1, "axes": {}, "no_cache": np.True_}, {}),
        (
            {"mesh": {"dp": 2, "sp": 2}, "rules": {"length": ["dp", "sp"], "heads": "tp"}},
            {"mesh": "dp=2,sp=2", "rules": "length=dp+sp,heads=tp"},
        ),
        ({"axes": {"arg0": ["batch", "_", "length"]}}, {"axes": "arg0=batch,_,length"}),
    ],
)
def test_a_keyword_means_what_its_flag_does(mw, meshwright, keywords, flags):
    assert dict(mw.explain(RING, **keywords)) == meshwright.explain(RING, **flags)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"block": True}, "--block needs a value"),
        ({"block": 1.5}, "--block: '1.5' is not a positive whole number"),
        ({"sweep": "maybe"}, "--sweep is on or off"),
        ({"tolerance": 1}, "explain has no option --tolerance"),
        ({"json": True}, "--json is for the command line"),
        ({"attention": "all"}, "--attention cannot be 'all'"),
    ],
)
def test_a_bad_keyword_is_refused(mw, keywords, cause):
    with pytest.raises(mw.InputError, match=cause):
        mw.explain(RING, **keywords)


def test_a_plans_flags_spell_its_keywords(mw):
    axes = {"arg0": ["batch", "length", "_"]}
    best = mw.plan(RING, devices=2, machine="h100", axes=axes, no_cache=True)["candidates"][0]
    assert "--axes arg0=batch,length,_ --machine h100 --no-cache" in " ".join(best["flags"])


def test_both_names_of_the_prefill_chunk_work(mw, meshwright, tmp_path):
    model, options = tiny_model(tmp_path / "model"), {"mode": "prefill", "length": 16}
    chunked = meshwright.explain(model, prefill_chunk=4, **options)
    assert chunked != meshwright.explain(model, **options)
    assert chunked == meshwright.explain(model, piece=4, **options)
    assert chunked == dict(mw.explain(model, piece=4, **options))
    meshwright.fails("explain", model, piece=4, match="--piece is for generate")


def test_the_cache_tells_apart_what_can_change_the_program(meshwright, own_cache):
    def entries(**options):
        meshwright.run(LAYERS, **options)
        return len(list(own_cache.glob("*.mwx")))

    changes = [{}, {"token_block": 64}, {"token_block": "none"}, {"remat": "none"}, {"block": 8}]
    assert [entries(**change) for change in changes] == [1, 2, 3, 4, 5]
    assert entries(seed=3, repeat=2, threads=1, remat="auto") == 5


def test_the_length_may_have_any_name(meshwright):
    renamed = RING.read_text().replace("length", "seq")
    assert meshwright.explain(renamed, length=2048)["attention"]
    meshwright.fails("explain", renamed, length=128, match="--length 128: text IR fixes its shapes")


def test_a_wider_dtype_leaves_bitcasts_their_width(meshwright):
    program = """func.func @main(%x: tensor<2xf32>) -> (tensor<2xi32>, tensor<2xf32>) {
      %bits = arith.bitcast %x : tensor<2xf32> to tensor<2xi32>
      %twice = arith.addi %bits, %bits : tensor<2xi32>
      %y = arith.bitcast %twice : tensor<2xi32> to tensor<2xf32>
      return %bits, %y : tensor<2xi32>, tensor<2xf32>
    }"""
    x = np.array([0.3, 1e-3], np.float32)
    got = meshwright.run(program, dtype="f64", inputs={"arg0": x})
    np.testing.assert_array_equal(got["result0"], x.view(np.int32), strict=True)
    doubled = (2 * x.view(np.int32)).view(np.float32).astype(np.float64)
    np.testing.assert_array_equal(got["result1"], doubled, strict=True)
