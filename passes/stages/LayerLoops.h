// Tells the loops over stacks of layers by what they do, and not by any name.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// The outermost ones. The loop that slices the most comes first.
SmallVector<ScanOp> findLayerLoops(func::FuncOp function);

} // namespace mw
