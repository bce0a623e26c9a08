#include "passes/propagate/Claims.h"

#include "ir/Types.h"
#include "passes/propagate/Projection.h"

namespace mw {

SmallVector<Claim> collectClaims(const FactorGroup &group, const Annotations &annotations) {
  SmallVector<Claim> claims;
  for (auto [index, tensor, dims] : llvm::enumerate(group.tensors, group.rule.tensors)) {
    const Annotation &annotation = annotations.at(tensor);
    for (auto [dim, splits, cause] : llvm::zip(dims, annotation.sharding.dims, annotation.causes)) {
      if (splits.empty())
        continue;
      for (auto [factor, part] : llvm::zip(dim, project(splits, dim, group.rule)))
        if (!part.empty() && group.rule.factors[factor].kind != FactorKind::Whole)
          claims.push_back({index, factor, part, cause});
    }
  }
  auto weakness = [&](const Claim &claim) {
    return std::pair(claim.cause.rank, -typeOf(group.tensors[claim.tensor]).getNumElements());
  };
  llvm::stable_sort(claims,
                    [&](const Claim &a, const Claim &b) { return weakness(a) < weakness(b); });
  return claims;
}

SmallVector<std::string> collectFactorNames(const FactorGroup &group,
                                            const Annotations &annotations) {
  SmallVector<std::string> names(group.rule.factors.size());
  for (auto [tensor, dims] : llvm::zip(group.tensors, group.rule.tensors))
    for (auto [dim, name] : llvm::zip(dims, annotations.at(tensor).names))
      for (unsigned factor : dim)
        if (names[factor].empty())
          names[factor] = name;
  return names;
}

SmallVector<Value> spreadNames(const FactorGroup &group, Annotations &annotations) {
  SmallVector<std::string> names = collectFactorNames(group, annotations);
  SmallVector<Value> changed;
  for (auto [tensor, dims] : llvm::zip(group.tensors, group.rule.tensors)) {
    for (auto [dim, name] : llvm::zip(dims, annotations[tensor].names)) {
      if (!name.empty() || dim.empty() || names[dim.front()].empty())
        continue;
      name = names[dim.front()];
      changed.push_back(tensor);
    }
  }
  return changed;
}

} // namespace mw
