// When the values of a block can be let go.
#pragma once

#include "ir/Ops.h"

namespace mw::reference {

/// For each op of a block, the block's own values that nothing needs once the op has run. An
/// `mw.gradient` needs all that come before it.
using Lifetimes = DenseMap<Operation *, SmallVector<Value>>;

Lifetimes findLifetimes(Block &block);

} // namespace mw::reference
