"""Kernels that Triton and CUTLASS compile for sm_90a, which are known to work on hardware.

`python foreign_kernels.py CASE FOLDER` runs one through the driver, and compares it with NumPy. It
leaves the PTX in the folder.
"""

import ctypes
import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from bench.gpu.driver import Gpu

M, N, K = 256, 128, 192
LENGTH, HEAD = 384, 128


@triton.jit
def matmul_by_tma(a, b, c, TERMS: tl.constexpr, FLIPS_A: tl.constexpr, FLIPS_B: tl.constexpr):
    row = tl.program_id(0) * 128
    total = tl.zeros((128, 128), tl.float32)
    for term in range(0, 192, TERMS):
        left = a.load([term, row]).T if FLIPS_A else a.load([row, term])
        right = b.load([0, term]).T if FLIPS_B else b.load([term, 0])
        total = tl.dot(left, right, total)
    c.store([row, 0], total.to(tl.float16))


@triton.jit
def matmul_by_pointers(a, b, c):
    rows, columns, terms = (
        tl.program_id(0) * 128 + tl.arange(0, 128),
        tl.arange(0, 128),
        tl.arange(0, 64),
    )
    total = tl.zeros((128, 128), tl.float32)
    for first in range(0, 192, 64):
        left = tl.load(a + rows[:, None] * 192 + first + terms[None, :])
        right = tl.load(b + (first + terms[:, None]) * 128 + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * 128 + columns[None, :], total.to(tl.float16))


@triton.jit
def causal_attention(q, k, v, o):
    first = tl.program_id(0) * 128
    queries = q.load([first, 0])
    largest, total = tl.full((128,), -1e30, tl.float32), tl.zeros((128,), tl.float32)
    outputs = tl.zeros((128, 128), tl.float32)
    for key in range(0, first + 128, 64):
        scores = tl.dot(queries, k.load([key, 0]).T) * 128**-0.5
        sees = first + tl.arange(0, 128)[:, None] >= key + tl.arange(0, 64)[None, :]
        scores = tl.where(sees, scores, -1e30)
        raised = tl.maximum(largest, tl.max(scores, 1))
        weights, kept = tl.exp(scores - raised[:, None]), tl.exp(largest - raised)
        largest, total = raised, total * kept + tl.sum(weights, 1)
        outputs = tl.dot(weights.to(tl.float16), v.load([key, 0]), outputs * kept[:, None])
    o.store([first, 0], (outputs / total[:, None]).to(tl.float16))


def draw(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape).astype(np.float16) for shape in shapes]


def attend(q, k, v):
    scores = np.where(np.tri(len(q)), q.astype("f8") @ k.T / HEAD**0.5, -np.inf)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True) @ v


class Runner:
    def __init__(self, folder):
        self.gpu, self.folder = Gpu(), folder

    def launch(self, ptx, arguments, threads, shared_bytes, grid):
        (self.folder / "kernel.ptx").write_text(ptx)
        symbol = re.search(r"\.entry (\w+)", ptx)[1]
        self.gpu.launch(self.gpu.load(ptx), symbol, arguments, threads, shared_bytes, grid)

    def compare(self, address, expected):
        got = self.gpu.download(address, expected.astype(np.float16))
        np.testing.assert_allclose(got, expected, rtol=2e-3, atol=2e-3)

    def triton(self, kernel, inputs, expected, boxes=None, **constants):
        """With `boxes`, the tensors are passed as descriptors."""
        arrays = [*inputs, np.zeros(expected.shape, np.float16)]
        types = (
            [f"tensordesc<fp16{list(box)}>" for box in boxes] if boxes else ["*fp16"] * len(arrays)
        )
        signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
        aligned = {} if boxes else {(n,): [["tt.divisibility", 16]] for n in range(len(arrays))}
        source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
        compiled = triton.compile(
            source, GPUTarget("cuda", 90, 32), {"num_warps": 8, "num_stages": 2}
        )

        addresses = arguments = [self.gpu.upload(array) for array in arrays]
        if boxes:
            arguments = []
            layouts = compiled.metadata.tensordesc_meta
            for address, array, layout in zip(addresses, arrays, layouts, strict=True):
                box, swizzle = layout["block_size"][::-1], 16 << layout["swizzle"]
                strides = [ctypes.c_int64(stride) for stride in (array.shape[1], 1)]
                tensor_map = self.gpu.tensor_map(address, array.shape[::-1], box, swizzle)
                arguments += [tensor_map, *array.shape, *strides]
        scratch = [ctypes.c_uint64()] * 2
        grid = len(expected) // 128, 1, 1
        self.launch(compiled.asm["ptx"], arguments + scratch, 256, compiled.metadata.shared, grid)
        self.compare(addresses[-1], expected)

    def cutlass(self, inputs, expected, *definitions):
        root = importlib.metadata.distribution("nvidia-cutlass").locate_file(
            "cutlass_library/source"
        )
        source = Path(__file__).parents[1] / "cuda-simulator" / "CutlassKernels.cu"
        includes = ["include", "tools/util/include", "examples/88_hopper_fmha"]
        flags = [f"-I{root / folder}" for folder in includes] + [
            f"-D{each}" for each in definitions
        ]
        flags += [
            "-DNDEBUG",
            "-DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL",
            "--expt-relaxed-constexpr",
            "-w",
        ]
        flags += ["-std=c++17", "-gencode=arch=compute_90a,code=compute_90a", "--keep"]
        nvcc = ["nvcc", *flags, "--shared", "-Xcompiler=-fPIC", source, "-o", "kernel.so"]
        subprocess.run(nvcc, cwd=self.folder, check=True)
        ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        library = ctypes.CDLL(self.folder / "kernel.so")

        result, statistics = (
            np.zeros(expected.shape, np.float16),
            np.zeros(len(expected), np.float32),
        )
        addresses = [self.gpu.upload(array) for array in (*inputs, result, statistics)]
        parameters, sizes = ctypes.create_string_buffer(4096), (ctypes.c_int * 5)()
        library.describeLaunch((ctypes.c_uint64 * len(addresses))(*addresses), parameters, sizes)
        ptx = (self.folder / "CutlassKernels.ptx").read_text()
        self.launch(ptx, [parameters], sizes[3], sizes[4], sizes[:3])
        self.compare(addresses[-2], expected)


def main(case, folder):
    """triton-matmul-64-ab has 64 terms in a tile, and both operands are stored transposed."""
    runner, (maker, kind, *options) = Runner(Path(folder)), case.split("-")
    if kind == "attention":
        inputs = draw(*[(LENGTH, HEAD)] * 3)
        if maker == "cutlass":
            return runner.cutlass(inputs, attend(*inputs), "ATTENTION")
        return runner.triton(
            causal_attention, inputs, attend(*inputs), [(n, HEAD) for n in (128, 64, 64, 128)]
        )

    a, b = draw((M, K), (K, N))
    product = a.astype("f8") @ b
    if kind == "pointers":
        return runner.triton(matmul_by_pointers, [a, b], product)
    terms, flips_a, flips_b = int(options[0]), "a" in options[1], "b" in options[1]
    inputs = [a.T if flips_a else a, b.T if flips_b else b]
    if maker == "cutlass":
        return runner.cutlass(
            inputs, product, f"TERMS={terms}", f"FLIPS_A={flips_a:d}", f"FLIPS_B={flips_b:d}"
        )
    boxes = [
        (terms, 128) if flips_a else (128, terms),
        (128, terms) if flips_b else (terms, 128),
        (128, 128),
    ]
    return runner.triton(
        matmul_by_tma, inputs, product, boxes, TERMS=terms, FLIPS_A=flips_a, FLIPS_B=flips_b
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
