"""`scaled_dot_product_attention`, as the einsums and the softmax that the compiler recognises.

It then reads the mask as scalar code over positions, so that the mask never exists whole.
"""

import math

from meshwright._torch.builder import LETTERS, Value, wide
from meshwright._torch.lower.contractions import contract
from meshwright._torch.lower.reductions import softmax
from meshwright._torch.lower.site import Site, lowers
from meshwright._torch.lower.sources import drop


def _without_repeats(b: Site, x: Value) -> Value:
    """Looks through transformers' `repeat_kv`, so that a ring sends each head once."""
    if x.origin[0] != "reshape" or x.origin[1].origin[0] != "broadcast" or x.rank != 4:
        return x
    repeated, source = x.origin[1], x.origin[1].origin[1]
    batch, _, length, size = x.shape
    if source.rank != 5 or repeated.shape[:2] != source.shape[:2]:
        return x
    heads = source.shape[1]
    is_repeat = source.shape == (batch, heads, 1, length, size)
    return b.reshape(source, (batch, heads, length, size)) if is_repeat else x


@lowers("scaled_dot_product_attention")
def _attention(
    b: Site,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    keys, values = _without_repeats(b, key), _without_repeats(b, value)
    if keys.shape[:-1] == values.shape[:-1]:
        key, value = keys, values
    rank = len(b.shape)

    def in_full_rank(x: Value) -> Value:
        return b.reshape(x, (1,) * (rank - x.rank) + x.shape)

    query, key, value = map(in_full_rank, (query, key, value))
    attn_mask = attn_mask and in_full_rank(attn_mask)
    batch, group = LETTERS[: rank - 2], ""
    if rank > 2 and query.shape[-3] > key.shape[-3]:
        heads, group = key.shape[-3], "G"

        def in_groups(x: Value) -> Value:
            sizes = (heads, x.shape[-3] // heads) if x.shape[-3] > 1 else (1, 1)
            return b.reshape(x, (*x.shape[:-3], *sizes, *x.shape[-2:]))

        query, attn_mask = in_groups(query), attn_mask and in_groups(attn_mask)

    scores = contract(b, f"{batch}{group}QD,{batch}KD->{batch}{group}QK", query, key, wide(b.dtype))
    scores = b.mul(scores, 1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    if is_causal:
        queries, keys = (b.iota(scores.shape, scores.rank - each) for each in (2, 1))
        scores = b.select(b.compare("le", keys, queries), scores, -math.inf)
    if attn_mask and attn_mask.is_float:
        scores = b.add(scores, b.convert(attn_mask, scores.dtype))
    elif attn_mask:
        scores = b.select(attn_mask, scores, -math.inf)
    weights = softmax(b, scores, -1)
    if attn_mask:
        # A query that sees no key gives 0.
        weights = b.select(b.compare("ne", weights, weights), 0, weights)
    if dropout_p:
        weights, _ = drop(b, weights, dropout_p)
    spec = f"{batch}{group}QK,{batch}KE->{batch}{group}QE"
    return b.reshape(contract(b, spec, b.convert(weights, value.dtype), value), b.shape)
