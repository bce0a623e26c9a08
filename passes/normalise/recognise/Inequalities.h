// What can be proved of a mask from positions alone.
#pragma once

#include "passes/normalise/recognise/Match.h"

namespace mw::recognise {

/// Whether `condition` says just what the `causal` clause does.
bool isCausal(Value condition, const Match &match, const ScalarGraph &graph);

/// Whether `condition` is sure to hold wherever the key's position is the query's.
bool holdsOnDiagonal(Value condition, const Match &match, const ScalarGraph &graph);

/// Whether every query is sure to have a key for which `condition` holds: its own, or the first or
/// the last.
bool holdsForSomeKey(Value condition, const Match &match, const ScalarGraph &graph);

} // namespace mw::recognise
