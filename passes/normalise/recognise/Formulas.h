// Constants that are really functions of position, as exporters leave them after folding.
#pragma once

#include "passes/normalise/recognise/ScalarGraph.h"

namespace mw::recognise {

/// The element of `constant` that `view` names, if it is a number, a splat, a count such as
/// [3, 4, 5, ...], or a triangle or band of one value in another. Otherwise null.
Value findFormula(TypedAttr constant, const View &view, ScalarGraph &graph);

} // namespace mw::recognise
