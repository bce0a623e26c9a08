// Which values of a fused program share their memory, and until when they need it.
#pragma once

#include "ir/Types.h"

namespace mw {

/// The value whose memory `value` is: a reshape shares its operand's, and a wait its future's.
Value ownerOf(Value value);

/// Of a tensor or a future.
RankedTensorType storedType(Value value);
int64_t storageBytes(Value value);

/// The op of `owner`'s block that is the last to need its memory, or holds that op. A collective
/// needs its source until the wait. Null for a block's argument that nothing uses.
Operation *lastUser(Value owner);

/// Whether the kernel that defines `result` may write it over `owner`, which nothing needs
/// afterwards.
bool canOverwrite(Value result, Value owner);

} // namespace mw
