"""MaxText's files of rules, and a plan as other systems spell it."""

import pytest
import yaml

MODEL = "Llama-2-7B"
BASE = {
    "mesh_axes": ["data", "fsdp", "context", "tensor"],
    "logical_axis_rules": [
        ["activation_batch", ["data", "fsdp"]],
        ["activation_length", ["context"]],
        ["mlp", ["tensor"]],
        ["embed", ["fsdp", "context"]],
    ],
}


def write(path, contents):
    path.parent.mkdir(exist_ok=True)
    path.write_text(contents if isinstance(contents, str) else yaml.safe_dump(contents))
    return path


def share_of_weights(meshwright, rules, mesh):
    report = meshwright.explain(MODEL, rules=rules, mesh=mesh, batch=8)
    return report["memory"]["weights"] / (2 * report["parameters"])


@pytest.mark.parametrize("has_base", [True, False])
def test_a_models_file_is_merged_onto_base_yml(meshwright, tmp_path, has_base):
    if has_base:
        write(tmp_path / "base.yml", BASE)
    own = write(
        tmp_path / "models" / "7b.yml",
        {"base_emb_dim": 4096, "logical_axis_rules": [["norm", "fsdp"]]},
    )
    assert share_of_weights(meshwright, own, "fsdp=8") == pytest.approx(1 / 8, rel=0.01)


def test_a_file_replaces_its_bases_rules_name_by_name(meshwright, tmp_path):
    write(tmp_path / "base.yml", BASE)
    write(
        tmp_path / "middle.yml",
        {"base_config": "base.yml", "logical_axis_rules": [["embed", "context"]]},
    )
    top = write(tmp_path / "top.yml", {"base_config": "middle.yml"})
    assert share_of_weights(meshwright, top, "fsdp=4,sp=2") == pytest.approx(1 / 2, rel=0.01)
    alone = {
        "base_config": "base.yml",
        "override_logical_axis_rules": True,
        "logical_axis_rules": [["activation_batch", "fsdp"]],
    }
    assert share_of_weights(meshwright, write(top, alone), "fsdp=4") == 1
    for name, reason in [
        ("top.yml", "leads back to itself"),
        ("gone.yml", "gone.yml, is not there"),
    ]:
        meshwright.fails("explain", MODEL, rules=write(top, {"base_config": name}), match=reason)


@pytest.mark.parametrize("mesh", ["sp=8", "fsdp=4,sp=2,tp=4"])
def test_maxtexts_spelling_means_the_same_once_it_is_merged(meshwright, tmp_path, mesh):
    options = {"mesh": mesh, "batch": 4, "machine": "h100"}
    (plan,) = meshwright.plan(MODEL, rules="default", **options)["candidates"]
    own = yaml.safe_load(plan["maxtext"])["logical_axis_rules"]
    kept = [rule for rule in BASE["logical_axis_rules"] if rule[0] not in dict(own)]
    for rules in {"logical_axis_rules": kept + own}, plan["maxtext"]:
        again = meshwright.explain(MODEL, rules=write(tmp_path / "plan.yml", rules), **options)
        assert again["memory"]["weights"] == plan["memory"]["weights"]


def test_axes_are_split_into_those_within_and_between_hosts(meshwright):
    (plan,) = meshwright.plan(
        MODEL, mesh="fsdp=4,sp=2,tp=4", batch=4, machine="h100", rules="default"
    )["candidates"]
    table = yaml.safe_load(plan["maxtext"])
    assert [table[f"{key}_parallelism"] for key in ("dcn_fsdp", "ici_context", "ici_tensor")] == [
        4,
        2,
        4,
    ]
    assert "--mesh_dim='1,4,4,2'" in plan["easylm"]
    assert '("attention/wo/kernel", PS("tp", "fsdp"))' in plan["easylm"]


def spelt(meshwright, **choices):
    options = {
        "machine": "h100",
        "mode": "train",
        "batch": 32,
        "length": 4096,
        "accumulate": 8,
        "rules": "default",
    }
    return meshwright.plan(MODEL, **options, **choices)["candidates"][0]


def test_all_that_the_fit_depends_on_is_spelt(meshwright):
    plan = spelt(
        meshwright,
        mesh="dp=2,pp=4,sp=2",
        interleave=2,
        remat="full",
        attention="ring",
        token_block=1024,
    )
    maxtext = yaml.safe_load(plan["maxtext"])
    assert (
        maxtext.items()
        >= {
            "per_device_batch_size": 2,
            "num_pipeline_microbatches": 8,
            "num_layers_per_pipeline_stage": 4,
            "remat_policy": "full",
            "context_parallel_strategy": "ring",
            "num_vocab_tiling": 32,
        }.items()
    )
    for words in (
        "local_batch_size 16",
        "microbatch_size 2",
        "schedule Interleaved1F1B",
        "mode full",
        "rotate_method alltoall",
    ):
        assert words in plan["torchtitan"]
    for words in (
        "--micro-batch-size 2",
        "--global-batch-size 32",
        "pipeline-rank 2",
        "--cp-comm-type p2p",
        "granularity full",
    ):
        assert words in plan["megatron"]


def test_what_has_no_spelling_is_said(meshwright):
    plan = spelt(
        meshwright, mesh="pp=3,fsdp=2,sp=2", interleave=1, attention="ulysses", remat="matmuls"
    )
    assert "no spelling for stages of unequal" in plan["maxtext"]
    assert "no spelling for ulysses attention" in plan["torchtitan"]
    assert "no spelling for sharding weights within a pipeline" in plan["megatron"]
    assert "--decoder-last-pipeline-num-layers 10" in plan["megatron"]
    assert "no pipelines" in plan["easylm"]
