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


def attention(query_shape, key_shape, clauses="", dtype="f32", **operands):
    """The arguments are q, k, v and `operands`, which are clauses such as `padding=array`."""
    q, k = tensor(query_shape, dtype), tensor(key_shape, dtype)
    arguments = [
        f'%{name}: {type} {{mw.name = "{name}", mw.axes = {NAMES}}}'
        for name, type in [("q", q), ("k", k), ("v", k)]
    ]
    for name, array in operands.items():
        type = tensor(array.shape, "i1" if array.dtype == bool else "i64")
        arguments.append(f'%{name}: {type} {{mw.name = "{name}"}}')
        clauses += f" {name}(%{name} : {type})"
    return f"""
        func.func @main({", ".join(arguments)}) -> {q} {{
          %o = mw.attention %q, %k, %v {clauses} : {q}, {k}, {k} -> {q}
          return %o : {q}
        }}"""


def along_length(values, heads=4, size=2):
    """[batch, length, heads, size], from one value or one row of them for each position."""
    values = np.atleast_2d(np.asarray(values, np.float32))
    return np.broadcast_to(values[:, :, None, None], (*values.shape, heads, size))
