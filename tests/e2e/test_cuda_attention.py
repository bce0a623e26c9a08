"""The tensor cores' attention kernels: their machine code, and their table of tilings."""

import json
import re

import pytest
from attention_programs import attention, with_sum
from command import ROOT, SIMULATE
from configs import LLAMA_2_70B, LLAMA_3_8B
from sass import disassemble
from tiny_models import write_folder

pytestmark = pytest.mark.usefixtures("cuda_toolkit")
SHORT = attention((1, 256, 2, 64), (1, 256, 1, 64), "causal", "bf16")
TILE = {"head": 64, "rows": 64, "keys": 32, "warps": 2, "stages": 3}


def machine_code(meshwright, model, **options):
    """Of the attention kernels that use the tensor cores. None of them may spill."""
    source = meshwright.path()
    meshwright.compile(model, target="cuda", emit_source=source, **options)
    kernels = {
        symbol: code
        for symbol, code in disassemble(source / "kernels.cubin").items()
        if code.whole["HMMA"]
    }
    assert kernels
    for symbol, code in kernels.items():
        assert code.whole["STL"] == code.whole["LDL"] == 0, f"{symbol} uses local memory"
    return kernels


def launches(meshwright, model, table=None, **options):
    """The tilings of a program's attention kernels, as its source has them."""
    source, file = meshwright.path(), table and meshwright.save_json(table)
    meshwright.compile(
        model, target="cuda", source_only=True, emit_source=source, tilings=file, **options
    )
    return re.findall(r"(flash\w+)<Tiling<(.*?)>", (source / "kernels.cu").read_text())


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_the_loops_for_heads_of_128_keep_the_tensor_cores_busy(meshwright, arch):
    model = write_folder(meshwright.path(), LLAMA_3_8B)
    kernels = machine_code(meshwright, model, arch=arch, grad=True, batch=1, length="8k")
    backward = [code for symbol, code in kernels.items() if "grad" in symbol]
    forward = [code for symbol, code in kernels.items() if "grad" not in symbol]
    assert forward
    for code in forward:
        # The masked tiles' code is counted too, though most iterations branch around it.
        loop = code.main_loop
        assert loop["HMMA"] == code.whole["HMMA"]
        assert loop.total() < 5 * loop["HMMA"]
        assert loop["LDSM"] + loop["LDS"] < 0.4 * loop["HMMA"]
    for code in backward:
        # Five matmuls of 64 x 128 x 128, by 8 warps, in steps of 16 x 8 x 16.
        assert code.whole["HMMA"] == code.main_loop["HMMA"] == 5 * 64 * 128 * 128 // (8 * 2048)
    assert len(backward) == 1


@pytest.mark.parametrize(
    ("config", "options"),
    [
        (LLAMA_3_8B, {"mode": "train", "mesh": "sp=8", "length": "1M", "arch": "sm_90"}),
        (LLAMA_3_8B | {"head_dim": 64}, {"mode": "grad", "length": "8k", "arch": "sm_80"}),
        (LLAMA_2_70B, {"mode": "decode", "mesh": "tp=8,sp=2", "length": "4k", "arch": "sm_80"}),
    ],
)
@pytest.mark.long
def test_attention_in_large_models_spills_no_registers(meshwright, config, options):
    machine_code(meshwright, write_folder(meshwright.path(), config), batch=1, **options)


def test_decoding_has_blocks_of_several_warps_and_enough_of_them(meshwright):
    model = attention((1, 1, 32, 128), (1, 32768, 8, 128), "causal", "bf16")
    [(_, tiling)] = launches(meshwright, model, arch="sm_90")
    threads, rows, _, _, parts = map(int, tiling.split(", ")[:5])
    assert (threads, rows) == (128, 16)
    assert 8 * parts >= 132


def test_each_shipped_table_fits_its_architecture_and_serves_every_head(meshwright):
    tables = sorted((ROOT / "codegen" / "cuda" / "tilings").glob("*.json"))
    assert tables
    for path in tables:
        table = json.loads(path.read_text())
        assert launches(meshwright, SHORT, table, arch=path.stem)
    for arch in "sm_80", "sm_89", "sm_100":
        assert len(launches(meshwright, with_sum(8, 600, 256), arch=arch, grad=True)) >= 2


def test_a_given_table_comes_before_the_shipped_one(meshwright):
    table = {"forward": [TILE | {"blocks": 1}]}
    assert launches(meshwright, SHORT, table) == [("flashAttention", "64, 64, 32, 3, 1, true")]
    narrower = {"forward": [TILE | {"blocks": 1, "head": 32}]}
    for_code = {"forward": [TILE | {"blocks": 1, "code": True}]}
    for other in narrower, for_code:
        assert launches(meshwright, SHORT, other) == launches(meshwright, SHORT)
    capped = SHORT.replace("causal", "softcap 30.0 causal")
    assert launches(meshwright, capped, for_code) == launches(meshwright, SHORT, table)

    apart = {"backward": [TILE | {"queries": {"rows": 32, "keys": 64, "warps": 2, "stages": 1}}]}
    assert launches(meshwright, with_sum(256, 256, 64), apart, grad=True)[1:] == [
        ("flashQueryGrad", "64, 32, 64, 1, 1, true"),
        ("flashKeyGrad", "64, 64, 32, 3, 1, false"),
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("{", "--tilings: is not JSON"),
        ({"foward": []}, "'foward' means nothing here; did you mean 'forward'"),
        ({"forward": [TILE]}, r"forward\[0\]: 'blocks' must be a whole number"),
        ({"backward": [TILE | {"rows": 48}]}, r"backward\[0\]: 'rows' must be a power of two"),
        ({"backward": [TILE | {"stages": 1}]}, "'stages' must be a whole number from 2"),
        ({"backward": [TILE | {"blocks": 1}]}, "'blocks' means nothing here"),
        ({"backward": [TILE, TILE]}, r"backward\[1\]: an earlier entry is for the same head"),
        ({"backward": [TILE | {"head": 256, "stages": 8}]}, "of shared memory, but sm_80 has 163"),
    ],
)
def test_a_bad_table_is_refused(meshwright, table, message):
    file = meshwright.path(".json")
    file.write_text(table if isinstance(table, str) else json.dumps(table))
    meshwright.fails("explain", SHORT, target="cuda", arch="sm_80", tilings=file, match=message)


def test_source_alone_does_not_run(meshwright):
    executable = meshwright.compile(SHORT, target="cuda", source_only=True)
    meshwright.under(SIMULATE).fails("run", executable, match="compiled with --source-only")
    meshwright.fails("explain", SHORT, source_only=True, match="is for --target cuda")
