"""Just enough of NVIDIA's driver, through ctypes, to run one kernel of some PTX."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: CUtensorMapSwizzle, by the bytes of a swizzled row.
SWIZZLES = {16: 0, 32: 1, 64: 2, 128: 3}
MOST_DYNAMIC_SHARED_BYTES = 8
UINT16 = 1


class Gpu:
    """The first GPU. What is allocated on it stays until the process ends."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        context, self._stream = c_void_p(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self._call("cuCtxSetCurrent", context)
        self._call("cuStreamCreateWithPriority", byref(self._stream), 1, 0)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise RuntimeError(f"{name} failed with error {status}")

    def _copy(self, name: str, to: int, source: int, size: int) -> None:
        self._call(name, c_uint64(to), c_uint64(source), c_size_t(size), self._stream)
        self._call("cuStreamSynchronize", self._stream)

    def upload(self, array: NDArray[Any]) -> c_uint64:
        address, array = c_uint64(), np.ascontiguousarray(array)
        self._call("cuMemAlloc_v2", byref(address), c_size_t(array.nbytes))
        self._copy("cuMemcpyHtoDAsync_v2", address.value, array.ctypes.data, array.nbytes)
        return address

    def download(self, address: c_uint64, like: NDArray[Any]) -> NDArray[Any]:
        array = np.empty(like.shape, like.dtype)
        self._copy("cuMemcpyDtoHAsync_v2", array.ctypes.data, address.value, array.nbytes)
        return array

    def tensor_map(
        self, address: c_uint64, sizes: Sequence[int], box: Sequence[int], swizzle: int
    ) -> ctypes.Array[ctypes.c_char]:
        """Of a dense tensor of 16-bit elements, with its innermost dimension first."""
        room = ctypes.create_string_buffer(256)
        encoded = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 128)
        rank, strides = len(sizes), (2 * np.cumprod(sizes)).tolist()
        longs, words = c_uint64 * rank, c_uint32 * rank
        shape = longs(*sizes), longs(*strides), words(*box), words(*[1] * rank)
        modes = 0, SWIZZLES[swizzle], 0, 0
        self._call("cuTensorMapEncodeTiled", encoded, UINT16, rank, address, *shape, *modes)
        return encoded

    def load(self, ptx: str) -> c_void_p:
        module = c_void_p()
        self._call("cuModuleLoadData", byref(module), ptx.encode())
        return module

    def launch(
        self,
        module: c_void_p,
        symbol: str,
        arguments: Sequence[Any],
        threads: int,
        shared_bytes: int,
        grid: Sequence[int] = (1, 1, 1),
    ) -> None:
        """The arguments are objects of ctypes, or ints of 32 bits."""
        function = c_void_p()
        self._call("cuModuleGetFunction", byref(function), module, symbol.encode())
        self._call("cuFuncSetAttribute", function, MOST_DYNAMIC_SHARED_BYTES, shared_bytes)
        values = [c_int(each) if isinstance(each, int) else each for each in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = *grid, threads, 1, 1, shared_bytes
        self._call("cuLaunchKernel", function, *sizes, self._stream, pointers, None)
        self._call("cuStreamSynchronize", self._stream)
