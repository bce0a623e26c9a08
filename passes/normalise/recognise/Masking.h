// Tells a program's masks from the rest of what it does to the scores.
#pragma once

#include "passes/normalise/recognise/Match.h"

namespace mw::recognise {

/// What the program gives in a row for which `mw.attention` has a sum of 0, and gives 0.
enum class EmptyRows : uint8_t { Impossible, MeanOfValues, NotANumber };

struct Masking {
  /// Scalars of the graph: whether the query sees the key, and the score if it does.
  Value sees, score;
  EmptyRows emptyRows;
};

/// Leaves out as many keys as it can without changing any row's result, or its gradient if the
/// program is `differentiated`. It takes the products of queries and keys to be finite, and far
/// smaller than any fill.
Masking planMasking(const Match &match, ScalarGraph &graph, bool differentiated);

} // namespace mw::recognise
