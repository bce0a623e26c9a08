// A sharding as the IR spells it: by the names of axes, so that it can be read before the mesh is.
#pragma once

#include "sharding/Sharding.h"

#include "llvm/ADT/Hashing.h"

namespace mw {

struct NamedSplit {
  static constexpr int64_t kWholeAxis = 0;

  std::string axis;
  int64_t major = 1;
  int64_t size = kWholeAxis;
  Placement placement = Placement::Contiguous;
  int64_t rounds = 1;

  bool operator==(const NamedSplit &) const = default;
};

struct NamedSharding {
  std::vector<std::vector<NamedSplit>> dims;
  std::vector<NamedSplit> partial;
  Combiner combiner = Combiner::Sum;

  bool operator==(const NamedSharding &) const = default;

  static NamedSharding of(const Sharding &sharding, const Mesh &mesh);

  /// Why this cannot be a sharding on `mesh`, if it cannot.
  std::optional<std::string> misfit(const Mesh &mesh) const;
  /// Requires that it fits.
  Sharding on(const Mesh &mesh) const;
};

llvm::hash_code hash_value(const NamedSharding &sharding); // NOLINT(readability-identifier-naming)

} // namespace mw
