// Which values of a fused program share their memory, and until when they need it.
#pragma once

#include "ir/Types.h"

namespace mw {

/// The value whose memory `value` is: a reshape shares its operand's, and a wait its future's.
Value ownerOf(Value value);

/// Of a tensor or a future.
int64_t storageBytes(Value value);

/// The op of `block` that is the last to need the memory of `owner`, or holds that op. A collective
/// needs its source until the wait. Null if `block` neither computes nor uses the value.
Operation *lastUser(Value owner, Block *block);
inline Operation *lastUser(Value owner) { return lastUser(owner, owner.getParentBlock()); }

/// How many operands of `op`, and of the ops within it, are in `owner`'s memory.
size_t countUses(Value owner, Operation *op);

/// Whether `owner` is written by one op of `block`, which can be told where.
bool isPlaceable(Value owner, Block *block);

/// Whether the block of `op` has no more need of `owner` when `op` begins.
bool isDeadBefore(Value owner, Operation *op);

/// Whether the kernel that defines `result` may write it over `owner`, which its block does not
/// need afterwards.
bool canOverwrite(Value result, Value owner);

} // namespace mw
