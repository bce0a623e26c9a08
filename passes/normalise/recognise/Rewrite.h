// Builds the mw.attention that a match stands for.
#pragma once

#include "passes/normalise/recognise/Masking.h"

namespace mw::recognise {

/// Replaces the uses of the match's output. The old ops are left, dead.
void rewriteAttention(const Match &match, const Masking &masking, const ScalarGraph &graph);

} // namespace mw::recognise
