// Lets the work that makes an update's new elements fuse into it across a reshape.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Where a reshape only merges the last dimensions of an update's new elements, as after a rotary
/// embedding, splits the table's last dimension instead. The table is in memory, so that is free.
void splitUpdatedRows(func::FuncOp function);

} // namespace mw
