// Sorting along a dimension of wide tensors.
#pragma once

#include "reference/numerics/Wide.h"

namespace mw::reference {

/// For each row along `dim`, the positions of its elements in a stable order. Each key breaks the
/// ties of those before it, and a NaN is greater than every number.
HostTensor sortedOrder(std::span<const HostTensor> keys, int64_t dim, bool descending);

/// The elements of `input` at `positions` along `dim`.
HostTensor takeAlong(const HostTensor &input, const HostTensor &positions, int64_t dim);

/// Its transpose, for floats: zeros of `shape`, with `values` added at `positions`.
HostTensor putAlong(const HostTensor &values, const HostTensor &positions, int64_t dim,
                    const Shape &shape);

} // namespace mw::reference
