// Splits a matmul that makes queries, keys and values at once.
#pragma once

#include "ir/Ops.h"

namespace mw::onnx {

/// A result that is only used in n equal slices cannot be sharded by heads: half of [q, k, v] is
/// not half of each. So the weight [e, n * w] and its bias get the shapes [e, n, w] and [n, w], and
/// each slice a matmul of its own. The old ops are left unused.
void splitFusedProjections(Block &body, function_ref<bool(BlockArgument)> isWeight);

} // namespace mw::onnx
