// What all regions of scalar code have in common.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Checks that `region`, unless it is empty, takes `arguments`, holds only scalar ops, and yields
/// `results`. Messages call it `name`.
LogicalResult verifyScalarRegion(Region &region, StringRef name, TypeRange arguments,
                                 TypeRange results);

} // namespace mw
