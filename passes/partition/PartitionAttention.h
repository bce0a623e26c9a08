// One device's part of an attention.
#pragma once

#include "passes/partition/LocalAttention.h"

namespace mw {

/// The tiles of the result and of its statistics, from the `tiles` of the operands. Ulysses and
/// all-gather are only layouts, whose reshards have been made already.
FailureOr<AttentionState> partitionAttention(DeviceBuilder &b, AttentionOp op, ValueRange tiles);

} // namespace mw
