// The traits by which an op says what it is, so that passes need no lists of ops.
#pragma once

#include "mlir/IR/OpDefinition.h"

namespace mw::trait {

/// The result holds elements of the one operand, each at most once. Such an op is cheap.
template <typename Op>
struct Rearranges : mlir::OpTrait::TraitBase<Op, Rearranges> {};

/// Recomputing the result in the backward pass costs less than keeping it.
template <typename Op>
struct Cheap : mlir::OpTrait::TraitBase<Op, Cheap> {};

/// One element of the result takes only scalar code, so the op fuses into the kernel of its user.
template <typename Op>
struct Pointwise : mlir::OpTrait::TraitBase<Op, Pointwise> {};

/// It is a kernel of its own, into which the pointwise ops that make its operands fuse.
template <typename Op>
struct FusesOperands : mlir::OpTrait::TraitBase<Op, FusesOperands> {};

/// Result i has the value of operand i.
template <typename Op>
struct ForwardsOperands : mlir::OpTrait::TraitBase<Op, ForwardsOperands> {};

/// Its region may run many times.
template <typename Op>
struct Loop : mlir::OpTrait::TraitBase<Op, Loop> {};

} // namespace mw::trait
