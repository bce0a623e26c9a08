"""Input as people really save or type it gives the clean result, or a message with the cause."""

import json
import os
import pty
import subprocess

import numpy as np
import pytest
from attention_programs import attention
from command import LAYERS
from tiny_models import random_tokens, tiny_config, tiny_model, write_folder

FIGURES = ["mesh", "dtype", "peak_bytes_per_device", "sent_bytes_per_device", "flops_per_device"]


def figures(report):
    return [report[key] for key in FIGURES]


def as_on_windows(text):
    return ("\ufeff\r\n" + text.replace("\n", "  \r\n\r\n")).encode()


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ({"mesh": "tp=2,sp=2"}, {"mesh": " TP = 2, Sp=2 "}),
        ({"mesh": "tp=2", "rules": "mlp=tp"}, {"mesh": "tp=2", "rules": "MLP = Tp, "}),
        ({"length": 131072}, {"length": "128K"}),
        ({"length": 1048576}, {"length": "1M"}),
        ({"dtype": "bf16"}, {"dtype": "BFloat16"}),
        ({"dtype": "f32"}, {"dtype": "fp32"}),
    ],
)
def test_flags(meshwright, clean, typed):
    model = write_folder(meshwright.path(), tiny_config())
    assert figures(meshwright.explain(model, **typed)) == figures(
        meshwright.explain(model, **clean)
    )


@pytest.mark.parametrize(("size", "shown"), [("16GB", "14.9"), ("16G", "16.0"), ("16 gib", "16.0")])
def test_sizes(meshwright, size, shown):
    model = write_folder(meshwright.path(), tiny_config())
    options = {"memory": size, "batch": 4096, "length": "64k", "status": 1}
    meshwright.fails("explain", model, match=f"its budget is {shown} GiB", **options)


def test_text_files(meshwright):
    program, rules = meshwright.path(".mlir"), meshwright.path(".yml")
    program.write_bytes(as_on_windows(LAYERS.read_text()))
    rules.write_bytes(as_on_windows("logical_axis_rules:\n  - ['mlp', 'tensor']\n"))
    clean = meshwright.explain(LAYERS, rules="mlp=tp")
    assert figures(meshwright.explain(program, rules=rules)) == figures(clean)


def test_a_config_with_nulls_and_floats(meshwright):
    config = tiny_config()
    clean = meshwright.explain(write_folder(meshwright.path(), config))
    saved = {key: float(x) if type(x) is int else x for key, x in config.items()}
    saved |= dict.fromkeys(["head_dim", "rope_scaling", "torch_dtype", "pad_token_id"])
    folder = write_folder(meshwright.path(), {})
    (folder / "config.json").write_bytes(as_on_windows(json.dumps(saved, indent=2)))
    assert figures(meshwright.explain(folder)) == figures(clean)


def test_ids_and_masks_of_any_integer_type(meshwright):
    model, ids = tiny_model(meshwright.path()), random_tokens(2, 6)
    mask = (np.arange(6) >= [[0], [2]]).astype(np.int64)
    clean = meshwright.run(model, inputs={"input_ids": ids, "attention_mask": mask})
    saved = {"input_ids": ids.astype(np.int32), "attention_mask": mask.astype(bool)}
    np.testing.assert_equal(meshwright.run(model, inputs=saved).outputs, clean.outputs)


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1\nsize 9\n", "Git LFS"),
        ("pytorch_model.bin", "not a pickle", "pickle format.*save_pretrained"),
        ("config.json", '{"a":' * 200, "nested more than 100 deep"),
        (
            "model.safetensors.index.json",
            '{"weight_map": {"model.norm.weight": "../other.safetensors"}}',
            "model.norm.weight.* inside the folder",
        ),
    ],
)
def test_what_is_in_the_place_of_a_models_file(meshwright, name, contents, cause):
    folder = write_folder(meshwright.path(), tiny_config())
    (folder / name).write_text(contents)
    meshwright.fails("run", folder, length=4, match=cause)


def test_long_work_shows_itself_on_a_terminal(meshwright):
    shape = (1, 2**20, 1, 16)
    ours, theirs = pty.openpty()
    with subprocess.Popen(meshwright.words("run", attention(shape, shape)), stderr=theirs) as run:
        os.close(theirs)
        try:
            while b"execution 1 of 1, " not in os.read(ours, 1024):
                assert run.poll() is None
        finally:
            run.kill()
            os.close(ours)
