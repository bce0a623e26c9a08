"""Checkpoints in block FP8 and in MXFP4, and their weights as those formats define them."""

import ml_dtypes
import numpy as np
from tiny_models import tiny_config, tiny_weights, write_folder

BLOCK = 6, 16
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


def as_fp8(name, matrix, random):
    codes = (matrix * 50).astype(ml_dtypes.float8_e4m3fn)
    blocks = [-(-size // block) for size, block in zip(matrix.shape, BLOCK, strict=True)]
    scales = random.uniform(0.01, 0.03, blocks).astype(np.float32)
    each = scales.repeat(BLOCK[0], 0).repeat(BLOCK[1], 1)[: matrix.shape[0], : matrix.shape[1]]
    return {name: codes, f"{name}_scale_inv": scales}, codes.astype(np.float32) * each


def as_mxfp4(name, matrices, random):
    experts, inputs, outputs = matrices.shape
    codes = random.integers(16, size=(experts, outputs, inputs // 32, 32), dtype=np.uint8)
    exponents = random.integers(121, 125, size=codes.shape[:-1], dtype=np.uint8)
    wide = np.ldexp(E2M1[codes], exponents[..., None].astype(int) - 127)
    stored = {
        f"{name}_blocks": codes[..., ::2] | codes[..., 1::2] << 4,
        f"{name}_scales": exponents,
    }
    return stored, wide.reshape(experts, outputs, inputs).swapaxes(1, 2)


def narrow_model(folder, family, **fields):
    """Gives the folders of a model, in MXFP4 for gpt-oss and else in FP8, and of its wide twin."""
    if family == "gpt_oss":
        fields = {"hidden_size": 64, "intermediate_size": 96} | fields
        method, narrow, mark = {"quant_method": "mxfp4"}, as_mxfp4, "_proj"
    else:
        method = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic"}
        method, narrow, mark = (
            method | {"weight_block_size": BLOCK},
            as_fp8,
            ("_proj.weight", "_mqa.weight"),
        )
    config, random = tiny_config(family, **fields), np.random.default_rng(1)
    wide, stored = tiny_weights(config), {}
    for name, weight in wide.items():
        parts, wide[name] = (
            narrow(name, weight, random) if name.endswith(mark) else ({name: weight}, weight)
        )
        stored |= parts
    quantized = config | {"quantization_config": method}
    return write_folder(folder / "narrow", quantized, stored), write_folder(
        folder / "wide", config, wide
    )
