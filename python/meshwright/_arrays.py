"""NumPy, PyTorch and JAX arrays to and from the native side, which shares their memory."""

import functools
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from meshwright import _core

Array = Any
"""A NumPy, PyTorch or JAX array, any other with DLPack, or whatever NumPy can make one of."""

_TYPES = {"bool": "bool", "bfloat16": "bf16"}
_TYPES |= {f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)}
_TYPES |= {f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)}
_TYPES |= {f"float{bits}": f"f{bits}" for bits in (16, 32, 64)}
_NAMES = {ours: theirs for theirs, ours in _TYPES.items()}


def is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: a value cannot be of a framework that has not been imported."""
    kind: Any = sys.modules.get(module)
    for part in name.split("."):
        kind = getattr(kind, part, None)
    return kind is not None and isinstance(value, kind)


@functools.cache
def _type_of(dtype: np.dtype[Any]) -> str | None:
    """NumPy takes microseconds to spell a name."""
    return _TYPES.get(dtype.name)


def to_native(name: str, value: Array) -> _core.Tensor:
    """Copies only an array that is not dense, row-major, and in the host's memory."""
    dtype = None
    if is_instance(value, "torch", "Tensor"):
        value = value.detach().cpu()
        if value.dtype == sys.modules["torch"].bfloat16:
            value, dtype = value.view(sys.modules["torch"].int16), "bf16"
    elif hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        value = np.from_dlpack(value)
    array = np.asarray(value, order="C")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    dtype = dtype or _type_of(array.dtype)
    if dtype is None:
        raise _core.InputError(f"'{name}' holds {array.dtype}; expected one of {', '.join(_TYPES)}")
    return _core.Tensor(array.reshape(-1).view(np.uint8), dtype, array.shape)


def from_native(tensor: _core.Tensor, like: Collection[Array]) -> Array:
    """An array of the tensor's own type, in the framework of the arrays `like`.

    NumPy itself has no bf16. It gets f32, unless one of `like` has the bf16 of `ml_dtypes`.
    """
    is_bf16 = tensor.dtype == "bf16"
    dtype = "int16" if is_bf16 else _NAMES[tensor.dtype]
    array = np.frombuffer(memoryview(tensor), dtype).reshape(tensor.shape)
    for other in like:
        if is_instance(other, "torch", "Tensor"):
            torch = sys.modules["torch"]
            return torch.from_numpy(array).view(getattr(torch, _NAMES[tensor.dtype]))
        if is_instance(other, "jax", "Array"):
            return _to_jax(array.view(sys.modules["jax"].numpy.bfloat16) if is_bf16 else array)
    if not is_bf16:
        return array
    for other in like:
        if isinstance(other, np.ndarray) and other.dtype.name == "bfloat16":
            return array.view(other.dtype)
    return (array.astype(np.int32) << 16).view(np.float32)


def _to_jax(array: Array) -> Array:
    """By default JAX would truncate a 64-bit array to 32 bits, silently."""
    jax = sys.modules["jax"]
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
        return jax.device_put(array)
