// One device's part of an attention, or of its gradient.
#pragma once

#include "machine/Machine.h"
#include "passes/partition/DeviceBuilder.h"

namespace mw {

/// The tiles of the results, from the `tiles` of the operands. Ulysses and all-gather are only
/// layouts, whose reshards have been made already.
FailureOr<SmallVector<Value>> partitionAttention(DeviceBuilder &b, AnyAttention op,
                                                 ValueRange tiles, const Machine &machine);

} // namespace mw
