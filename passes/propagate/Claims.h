// What the tensors of an op ask of its factors.
#pragma once

#include "passes/propagate/Annotation.h"
#include "passes/propagate/FactorGroup.h"

namespace mw {

/// One tensor has `factor` sharded by `splits`.
struct Claim {
  size_t tensor;
  unsigned factor;
  Splits splits;
  Cause cause;
};

/// The claims on the factors that can be sharded, the strongest first: by the rank of the cause,
/// and then the larger tensor's.
SmallVector<Claim> collectClaims(const FactorGroup &group, const Annotations &annotations);

/// The logical name that the tensors give each factor, or "".
SmallVector<std::string> collectFactorNames(const FactorGroup &group,
                                            const Annotations &annotations);

/// Gives those names to the tensors' unnamed dimensions, and returns the tensors that gained one.
SmallVector<Value> spreadNames(const FactorGroup &group, Annotations &annotations);

} // namespace mw
