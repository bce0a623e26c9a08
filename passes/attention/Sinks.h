// Attention sinks: one more term in each row's softmax sum.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// The result of `op`, which gives its statistics, had each row also had the score in `sinks`. That
/// has the statistics' shape. It follows the last merge, so it serves every form of attention.
Value applySinks(TensorBuilder &b, AttentionOp op, Value sinks);

} // namespace mw
