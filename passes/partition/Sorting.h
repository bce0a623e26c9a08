// Orders of integer keys, within one device's program.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// The positions of the `count` smallest keys along `dim`, in a stable ascending order.
Value argsort(TensorBuilder &b, Value keys, size_t dim, int64_t count);

/// For each number up to `count`, how many of a vector's `keys` are less: where it begins once they
/// are sorted.
Value countKeysBelow(TensorBuilder &b, Value keys, int64_t count);

} // namespace mw
