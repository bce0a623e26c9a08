// How one op is sharded over the mesh, and how that is chosen.
#pragma once

#include "passes/propagate/Claims.h"
#include "passes/propagate/Projection.h"

namespace mw {

/// A way to run an op on tiles without communication.
struct OpLayout {
  FactorSplits splits;
  /// Of each factor's sharding.
  std::vector<Cause> causes;
  /// The axes over which the operands are partial sums, and stay so. Only a linear op has any.
  std::vector<Axis> carried;

  /// Grants the claims in order, each as far as the axes are still free.
  static OpLayout grant(ArrayRef<Claim> claims, const FactorRule &rule);

  /// The layout under which the rule's first tensors have these shardings, if there is one.
  /// Otherwise it is one under which they do not.
  static OpLayout read(const FactorRule &rule, ArrayRef<Sharding> shardings);

  /// What this asks of each operand, and then gives for each result.
  SmallVector<Sharding> shardings(Operation *op, const FactorRule &rule) const;
};

/// The layouts that respect the ranks of the claims. They differ in which tensor goes first among
/// claims of one rank, and the caller chooses among them by cost.
SmallVector<OpLayout> candidateLayouts(const FactorGroup &group, const Annotations &annotations);

/// The bytes that a device sends to take `tensor` from one sharding to another.
int64_t reshardBytes(const Mesh &mesh, Value tensor, const Sharding &from, const Sharding &to);

} // namespace mw
