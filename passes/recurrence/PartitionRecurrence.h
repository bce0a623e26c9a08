// A recurrence, or its gradient, on one device's tiles.
#pragma once

#include "passes/partition/DeviceBuilder.h"
#include "passes/recurrence/Chunks.h"

namespace mw {

/// These give the tiles of the results.
SmallVector<Value> partitionRecurrence(DeviceBuilder &b, RecurrenceOp op, ValueRange tiles,
                                       Chunking chunking);
SmallVector<Value> partitionRecurrence(DeviceBuilder &b, RecurrenceGradOp op, ValueRange tiles,
                                       Chunking chunking);

} // namespace mw
