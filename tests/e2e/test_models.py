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
