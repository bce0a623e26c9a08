// The values that the user annotated, from which propagation starts.
#pragma once

#include "passes/propagate/Annotation.h"
#include "sharding/Rules.h"

namespace mw {

struct Seed {
  Value value;
  /// An argument's name, or "the constraint at model.mlir:12:8".
  std::string label;
  AxesAttr axes;         ///< May be null.
  ShardingAttr sharding; ///< May be null.
  /// The dimensions that propagation may shard further.
  ArrayRef<int64_t> open;
};

/// The annotated arguments and the constraints' results, in program order.
std::vector<Seed> collectSeeds(func::FuncOp function);

/// The module's own rules, or else the default ones.
Rules getRulesOrDefault(ModuleOp module);

/// Reports a name that neither `rules` nor the default table has, or a sharding that does not fit.
FailureOr<Annotation> resolveSeed(const Seed &seed, const Rules &rules, const Mesh &mesh);

} // namespace mw
