// mw.sort and mw.top_k on one device's tiles.
#pragma once

#include "passes/partition/DeviceBuilder.h"

namespace mw {

/// The tiles of the results, from those of the operands.
SmallVector<Value> partitionOrder(DeviceBuilder &b, SortOp op, ArrayRef<Value> tiles);
SmallVector<Value> partitionOrder(DeviceBuilder &b, TopKOp op, ArrayRef<Value> tiles);

} // namespace mw
