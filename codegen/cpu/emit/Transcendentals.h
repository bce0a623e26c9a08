// Functions that no instruction computes.
//
// The named ones are straight-line vector code for f32, good to a few units in the last place, and
// go to the C library for f64.
#pragma once

#include "codegen/cpu/emit/Builder.h"

#include <limits>

namespace mw::cpu {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr exp(Expr x);
Expr log(Expr x);
Expr tanh(Expr x);
Expr erf(Expr x);
/// These also go to the C library for an f32 of 2^26 or more.
Expr sin(Expr x);
Expr cos(Expr x);

/// A quicker exp for x < 88 or NaN. It is exactly 1 at 0, and 0 where the result would be
/// subnormal.
Expr quickExp(Expr x);

/// Calls the C library for each lane. `name` is that of the f64 function, such as "sin".
Expr callLibm(StringRef name, ArrayRef<Expr> arguments);

} // namespace mw::cpu
