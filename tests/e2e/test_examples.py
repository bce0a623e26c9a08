"""The programs in examples/ pass the check, and show what their comments say."""

import pytest
from command import EXAMPLES, LAYERS, RING


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.mlir")), ids=lambda path: path.stem)
def test_an_example_passes_the_check(meshwright, example):
    assert meshwright.check(example)["passed"]


def traffic(report):
    return sorted((each["kind"], *each["axes"], each["count"]) for each in report["collectives"])


def test_the_ring_only_passes_keys_and_values_on(meshwright):
    report = meshwright.explain(RING)
    assert report["attention"][0]["form"] == "ring"
    assert traffic(report) == [("permute", "sp", 3)] * 2


def test_other_rules_make_other_collectives_of_the_same_layers(meshwright):
    assert traffic(meshwright.explain(LAYERS)) == [("all-reduce", "tp", 4)]
    fully_sharded = meshwright.explain(LAYERS, mesh="fsdp=4", rules="batch=fsdp,embed=fsdp")
    assert traffic(fully_sharded) == [("all-gather", "fsdp", 4)] * 2


def test_a_mask_of_the_users_own_saves_work(meshwright):
    stats = meshwright.run(EXAMPLES / "custom_mask.mlir").stats
    all_pairs = 4 * 2048**2 * 4 * 32  # Four heads, and two products of 32 multiply-adds.
    assert stats["flops_per_device"] * stats["devices"] < all_pairs / 2
