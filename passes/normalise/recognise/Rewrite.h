// Builds the mw.attention that a match stands for.
#pragma once

#include "passes/normalise/recognise/Masking.h"

namespace mw::recognise {

/// Gives what can replace the match's output, and is built just before it.
Value buildAttention(const Match &match, const Masking &masking, const ScalarGraph &graph,
                     bool withStatistics = false);

} // namespace mw::recognise
