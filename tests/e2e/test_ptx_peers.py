"""The PTX interpreter on others' kernels, so that it cannot share a misreading with ours."""

import os
import re
import subprocess
import sys

import pytest
from command import ROOT, SIMULATE

pytestmark = [pytest.mark.peers, pytest.mark.usefixtures("cuda_toolkit")]
FROM_SHARED, FROM_REGISTERS = r"wgmma\.mma_async[^;]*\},\s*%rd", r"wgmma\.mma_async[^;]*\},\s*\{"
TMA = r"cp\.async\.bulk\.tensor"


# Tiles of 64, 32 and 16 terms get the swizzles of 128, 64 and 32 bytes.
@pytest.mark.parametrize(
    ("case", "instructions"),
    [
        ("triton-matmul-64-b", [FROM_SHARED, TMA]),
        ("triton-matmul-64-", [FROM_SHARED, TMA]),
        ("triton-matmul-64-a", [FROM_SHARED, TMA]),
        ("triton-matmul-64-ab", [FROM_SHARED, TMA]),
        ("triton-matmul-32-b", [FROM_SHARED, TMA]),
        ("triton-matmul-16-b", [FROM_SHARED, TMA]),
        ("triton-pointers", [FROM_SHARED, r"cp\.async\.cg"]),
        ("triton-attention", [FROM_SHARED, FROM_REGISTERS, TMA]),
        ("cutlass-matmul-64-b", [FROM_SHARED, TMA, "setmaxnreg"]),
        ("cutlass-matmul-64-a", [FROM_SHARED, TMA, "setmaxnreg"]),
        ("cutlass-attention", [FROM_SHARED, FROM_REGISTERS, TMA, "setmaxnreg"]),
    ],
)
def test_kernels_that_work_on_hardware_give_numpys_results(tmp_path, case, instructions):
    simulate = [SIMULATE, "--arch", "sm_90"]
    script = [sys.executable, ROOT / "tests" / "e2e" / "foreign_kernels.py", case, tmp_path]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TRITON_HOME": str(tmp_path)}
    subprocess.run([*simulate, *script], env=environment, check=True)
    ptx = (tmp_path / "kernel.ptx").read_text()
    for pattern in instructions:
        assert re.search(pattern, ptx)
