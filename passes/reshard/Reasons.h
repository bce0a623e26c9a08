// Says, in the user's names, why a tensor has to move.
#pragma once

#include "passes/reshard/OpLayout.h"

namespace mw {

/// What asks for a sharding: an op with its layout, or something that just has one.
struct Demand {
  Operation *user;
  /// "the einsum", "ring attention", "the loop".
  std::string who;
  /// For an op: its layout, and its factors' logical names.
  const OpLayout *layout = nullptr;
  ArrayRef<std::string> factorNames;
};

/// "the einsum", or "ring attention".
std::string describe(Operation *op);

/// "the einsum sums over heads, which tp shards (rule heads -> tp on wo)". Empty if it shards no
/// such factor.
std::string whyPartial(const Demand &producer, const FactorRule &rule, const Mesh &mesh);

/// "length is on [sp, tp] (rule length -> sp+tp on ids), but the einsum needs it on [sp], since it
/// has heads on tp (rule heads -> tp on wq)". Empty if every split of `from` stays.
std::string whyMoved(const Annotation &annotation, const Sharding &from, const Sharding &to,
                     const Demand &demand, const Mesh &mesh);

} // namespace mw
