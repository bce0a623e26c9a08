// Says in words what an attention's mask was understood to be.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// "causal, window 128", "none", or "custom, leaving about 25% of the scores"; and then on what
/// data it also depends. The shape is found by trying pairs, so this is for people only.
std::string describeMask(AnyAttention op);

} // namespace mw
