// JAX gives some functions a derivative of their own, but StableHLO holds only their formulas,
// whose derivatives can be NaN where JAX's are finite. These rewrites repair that, and change no
// value by more than its rounding.
#pragma once

#include "ir/Ops.h"

namespace mw::stablehlo {

/// Replaces 1 / (1 + exp(-x)), which is how JAX writes `lax.logistic`, by `mw.logistic`.
void raiseLogistics(func::FuncOp function);

/// `logaddexp`, `log1mexp`, `xlogy` and the like select between formulas, one of which is singular
/// where it is not selected. Its zero cotangent would turn into NaN there. So where an operand of a
/// select is a formula with a logarithm, its inputs get a gradient only where it is selected.
void maskPiecewiseLogarithms(func::FuncOp function);

} // namespace mw::stablehlo
