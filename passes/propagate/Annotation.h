// What propagation found out about a value, and how that is kept in the IR until it becomes a type.
#pragma once

#include "ir/Ops.h"

namespace mw {

/// Why a dimension is sharded as it is.
struct Cause {
  static constexpr int64_t kOutright = 0;

  /// The lower wins a conflict: `kOutright`, and then one more than the index of the rule.
  int64_t rank = kOutright;
  /// "rule length -> sp on input_ids".
  std::string text;
};

struct Annotation {
  Sharding sharding;
  /// One of each for every dimension. Names may be empty, and a replicated dimension has no cause.
  std::vector<std::string> names;
  std::vector<Cause> causes;
  /// The user gave this very sharding, so not even its placement may change.
  bool outright = false;

  explicit Annotation(size_t rank = 0)
      : sharding(Sharding::replicated(rank)), names(rank), causes(rank) {}

  /// The name, or else "dimension 2".
  std::string label(size_t dim) const;
};

using Annotations = DenseMap<Value, Annotation>;

/// Stores an annotation for every tensor of `function`, on the op that defines it.
void writeAnnotations(func::FuncOp function, const Annotations &annotations, const Mesh &mesh);

/// Takes them out again. Fails if propagation has not run.
FailureOr<Annotations> takeAnnotations(func::FuncOp function, const Mesh &mesh);

} // namespace mw
