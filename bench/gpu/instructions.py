"""The stage that records what wgmma, TMA and mbarriers do, as a fixture for the PTX interpreter.

`python -m bench.gpu.instructions PTX` prints the digests of the probes' results. Their inputs are
small whole numbers, so a GPU and the interpreter must agree in every bit.
"""

import hashlib
import json
import sys
from collections.abc import Iterator
from ctypes import c_uint64
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.gpu.driver import SWIZZLES, Gpu
from bench.gpu.harness import Findings, Harness, SkippedError, Step, write_json

FIXTURE = "instruction-fixture.json"
SHARED_BYTES = 33 * 1024


def _descriptor(start: int, leading: int, stride: int, swizzle: int) -> c_uint64:
    mode = {16: 0, 128: 1, 64: 2, 32: 3}[swizzle]
    return c_uint64(start // 16 | leading // 16 << 16 | stride // 16 << 32 | mode << 62)


def probe(ptx: str) -> Iterator[tuple[str, NDArray[Any]]]:
    gpu = Gpu()
    module = gpu.load(ptx)

    def run(symbol: str, arguments: list[Any], like: NDArray[Any]) -> NDArray[Any]:
        out = gpu.upload(like)
        gpu.launch(module, symbol, [*arguments, out], 128, SHARED_BYTES)
        return gpu.download(out, like)

    yield "mbarrier", run("countPhases", [], np.zeros(10, np.uint32))
    tensor = gpu.upload(np.arange(1, 2 * 20 * 72 + 1, dtype=np.uint16))
    image = gpu.upload((np.arange(16384) ** 2 % 251 % 7 - 3).astype(np.float16))
    for swizzle in SWIZZLES:
        box = np.zeros((16, swizzle // 2), np.uint16)
        tensor_map = gpu.tensor_map(tensor, (72, 20, 2, 1, 1), (swizzle // 2, 16, 1, 1, 1), swizzle)
        for place, corner in ("inside", (0, 2)), ("past the end", (64, 10)):
            yield f"TMA {swizzle} {place}", run("copyBox", [tensor_map, *corner, box.nbytes], box)
        # The second operand starts one step of 16 terms into its tile, where a row has room.
        operands = [_descriptor(start, 2048, 1024, swizzle) for start in (0, 16384)]
        stepped = [operands[0], _descriptor(16384 + 32 * (swizzle > 32), 2048, 1024, swizzle)]
        for kind, given in ("Plain", stepped), ("Transposed", operands), ("Registers", operands):
            sums = np.zeros((128, 32), np.float32)
            yield (
                f"wgmma {swizzle} {kind.lower()}",
                run(f"multiply{kind}", [image, *given], sums) + 0,
            )


def _record(harness: Harness, findings: Findings) -> None:
    if harness.arch != "sm_90":
        raise SkippedError("these instructions are sm_90a's")
    source, ptx = Path(__file__).with_suffix(".cu"), harness.scratch / "instructions.ptx"
    harness.launch(
        [harness.tool("nvcc"), "-arch=sm_90a", "--std=c++17", "--ptx", source, "-o", ptx]
    )
    digests = json.loads(harness.launch([sys.executable, "-m", __name__, ptx]))
    fixture = {"gpu": harness.gpu, "digests": digests, "ptx": ptx.read_text()}
    write_json(harness.results / FIXTURE, fixture)
    findings["summary"] = f"{len(digests)} probes"


def recordings(harness: Harness) -> list[Step]:
    return [("wgmma, TMA and mbarriers", partial(_record, harness))]


if __name__ == "__main__":
    results = probe(Path(sys.argv[1]).read_text())
    print(json.dumps({name: hashlib.sha256(got.tobytes()).hexdigest() for name, got in results}))
