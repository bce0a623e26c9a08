"""NumPy, PyTorch and JAX arrays to and from the native side, which shares their memory."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from meshwright import _core

Array = Any
"""A NumPy, PyTorch or JAX array, or whatever NumPy can make one of."""

_TYPES = {"bool": "bool", "uint8": "u8", "bfloat16": "bf16"}
_TYPES |= {f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)}
_TYPES |= {f"float{bits}": f"f{bits}" for bits in (16, 32, 64)}
_NAMES = {ours: theirs for theirs, ours in _TYPES.items()}


def is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: a value cannot be of a framework that has not been imported."""
    kind: Any = sys.modules.get(module)
    for part in name.split("."):
        kind = getattr(kind, part, None)
    return kind is not None and isinstance(value, kind)


def to_native(name: str, value: Array) -> _core.Tensor:
    """Copies only an array that is not dense, row-major, and in the host's memory."""
    dtype = None
    if is_instance(value, "torch", "Tensor"):
        value = value.detach().cpu()
        if value.dtype == sys.modules["torch"].bfloat16:
            value, dtype = value.view(sys.modules["torch"].int16), "bf16"
    array = np.asarray(value, order="C")
    if array.dtype.name in ("uint16", "uint32"):
        array = array.astype(np.int64)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    dtype = dtype or _TYPES.get(array.dtype.name)
    if dtype is None:
        raise _core.InputError(f"'{name}' holds {array.dtype}; expected one of {', '.join(_TYPES)}")
    return _core.Tensor(array.reshape(-1).view(np.uint8), dtype, array.shape)


def from_native(tensor: _core.Tensor, like: Iterable[Array]) -> Array:
    """In the framework of the arrays `like`. NumPy has no bf16, which it gets as f32."""
    is_bf16 = tensor.dtype == "bf16"
    dtype = "int16" if is_bf16 else _NAMES[tensor.dtype]
    array = np.frombuffer(memoryview(tensor), dtype).reshape(tensor.shape)
    for other in like:
        if is_instance(other, "torch", "Tensor"):
            torch = sys.modules["torch"]
            return torch.from_numpy(array).view(getattr(torch, _NAMES[tensor.dtype]))
        if is_instance(other, "jax", "Array"):
            jax = sys.modules["jax"]
            return jax.device_put(array.view(jax.numpy.bfloat16) if is_bf16 else array)
    return (array.astype(np.int32) << 16).view(np.float32) if is_bf16 else array
