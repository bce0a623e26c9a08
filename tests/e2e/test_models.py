"""Hugging Face models, from their folders to their logits."""

import numpy as np
import pytest
from tiny_models import FAMILIES, random_tokens, tiny_model


@pytest.mark.parametrize("family", FAMILIES)
def test_a_mesh_gives_the_logits_of_one_device(meshwright, tmp_path, family):
    model, inputs = tiny_model(tmp_path / family, family), {"input_ids": random_tokens(2, 13)}
    alone = meshwright.run(model, inputs=inputs)
    sharded = meshwright.run(model, inputs=inputs, mesh="fsdp=2,tp=2,sp=2")
    assert sharded.stats["devices"] == 8
    np.testing.assert_allclose(sharded["logits"], alone["logits"], atol=2e-5)


def test_an_imported_model_compiles_to_the_same_bits(meshwright, tmp_path):
    model, inputs = tiny_model(tmp_path / "llama"), {"input_ids": random_tokens(1, 9)}
    text = meshwright("import", model, inputs=inputs).stdout
    direct = meshwright.run(model, inputs=inputs, mesh="tp=2", threads=1)
    again = meshwright.run(text, inputs=inputs, weights=model, mesh="tp=2", threads=6)
    np.testing.assert_array_equal(again["logits"], direct["logits"])


@pytest.mark.parametrize("dtype", ["f64", "bf16", "f16"])
def test_padded_rows_with_labels_pass_the_check(meshwright, tmp_path, dtype):
    ids = random_tokens(2, 13)
    mask = np.arange(13) >= np.array([[0], [4]])
    inputs = {"input_ids": ids, "attention_mask": mask, "labels": np.where(mask, ids, -100)}
    report = meshwright.check(
        tiny_model(tmp_path / "llama"), inputs=inputs, dtype=dtype, mesh="tp=2,sp=2"
    )
    assert report["dtype"] == dtype
    assert [each["name"] for each in report["results"]] == ["logits", "loss"]
