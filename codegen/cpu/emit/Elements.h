// How each element type is stored, and how it is held while it is computed with.
//
// An i1 is stored as a byte. A 16-bit float is stored as an i16, and held as the f32 of equal
// value, so LLVM never sees arithmetic for which it would call its own support library.
#pragma once

#include "codegen/cpu/emit/Builder.h"

namespace mw::cpu {

Type storedType(Type element);
Type heldType(Type element);

Expr fromStored(Expr stored, Type element);
/// `held` is exactly a value of `element`.
Expr toStored(Expr held, Type element);

/// The value of `element` that is nearest to `x`, as it is held. Ties go to even.
Expr roundTo(Expr x, Type element);

// A *pair* is two bf16 in the bits of an f32, the first in its lower half.

/// Adds half of the last place of a bf16 to an f32, so that dropping its lower half rounds it.
Expr addHalfPlace(Expr x);
/// Drops the lower halves of two f32.
Expr joinPair(Expr first, Expr second);
std::array<Expr, 2> splitPair(Expr pair);
/// `sums`, plus in each lane the products of the two pairs' halves. One instruction where
/// the machine has it.
Expr addPairProducts(Expr a, Expr b, Expr sums);

} // namespace mw::cpu
