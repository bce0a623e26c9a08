"""Programs that are one attention, and the forms that a mesh allows them."""

import numpy as np

FORMS = [
    "standard",
    "blockwise",
    "ring",
    "all-gather",
    "ulysses",
    "hybrid",
    "split-kv",
    "halo",
    "striped",
]
NAMES = "#mw.axes<batch, length, heads, kv>"


def forms_on(*sizes):
    """Each size of sp with each form. A hybrid needs two groups of two devices."""
    return [(sp, form) for sp in sizes for form in FORMS if form != "hybrid" or sp >= 4]


def tensor(shape, element):
    return f"tensor<{'x'.join(map(str, [*shape, element]))}>"


def declare(tensors, operands):
    """The arguments for these types and arrays, and the clauses that name the arrays."""
    arguments = [
        f'%{name}: {type} {{mw.name = "{name}", mw.axes = {NAMES}}}'
        for name, type in tensors.items()
    ]
    clauses = ""
    for name, array in operands.items():
        type = tensor(array.shape, "i1" if array.dtype == bool else "i64")
        arguments.append(f'%{name}: {type} {{mw.name = "{name}"}}')
        clauses += f" {name}(%{name} : {type})"
    return ", ".join(arguments), clauses


def attention(query_shape, key_shape, clauses="", dtype="f32", **operands):
    """The arguments are q, k, v and `operands`, which are clauses such as `padding=array`."""
    q, k = tensor(query_shape, dtype), tensor(key_shape, dtype)
    arguments, named = declare({"q": q, "k": k, "v": k}, operands)
    return f"""
        func.func @main({arguments}) -> {q} {{
          %o = mw.attention %q, %k, %v {clauses}{named} : {q}, {k}, {k} -> {q}
          return %o : {q}
        }}"""


def along_length(values, heads=4, size=2):
    """[batch, length, heads, size], from one value or one row of them for each position."""
    values = np.atleast_2d(np.asarray(values, np.float32))
    return np.broadcast_to(values[:, :, None, None], (*values.shape, heads, size))


def with_sum(queries, keys, size, clauses="causal"):
    """A program whose one result is a scalar, so that it has gradients."""
    q, k = f"tensor<1x{queries}x4x{size}xbf16>", f"tensor<1x{keys}x2x{size}xbf16>"
    return f"""
        func.func @main(%q: {q}, %k: {k}, %v: {k}) -> tensor<bf16> {{
          %o = mw.attention %q, %k, %v {clauses} : {q}, {k}, {k} -> {q}
          %squares = arith.mulf %o, %o : {q}
          %sum = mw.reduce sum %squares [0, 1, 2, 3] : {q} -> tensor<bf16>
          return %sum : tensor<bf16>
        }}"""
