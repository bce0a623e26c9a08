"""oneDNN's f32 matmul, from Debian's libdnnl-dev. In bf16, PyTorch calls oneDNN itself."""

import ctypes
import os

import numpy as np

from bench.peers import Execute
from bench.workloads import Matmul, Tensors


def prepare(workload: Matmul, inputs: Tensors, threads: int) -> Execute:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    multiply = ctypes.CDLL("libdnnl.so").dnnl_sgemm
    order, size, scale, data = ctypes.c_char, ctypes.c_int64, ctypes.c_float, ctypes.c_void_p
    matrix = data, size
    multiply.argtypes = [order, order, size, size, size, scale, *matrix, *matrix, scale, *matrix]
    a, b, c = inputs["a"], inputs["b"], np.empty((workload.m, workload.n), np.float32)
    orders = b"N" if workload.left == "mk" else b"T", b"N" if workload.right == "kn" else b"T"

    def execute() -> Tensors:
        left, right, result = ([x.ctypes.data, x.shape[1]] for x in (a, b, c))
        multiply(*orders, workload.m, workload.n, workload.k, 1, *left, *right, 0, *result)
        return {"c": c}

    return execute
