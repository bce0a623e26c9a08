#include "passes/propagate/Claims.h"

#include "ir/Types.h"
#include "passes/propagate/Projection.h"

namespace mw {

SmallVector<Claim> collectClaims(const Tie &tie, const Annotations &annotations) {
  SmallVector<Claim> claims;
  for (auto [index, tensor, dims] : llvm::enumerate(tie.tensors, tie.rule.tensors)) {
    const Annotation &annotation = annotations.at(tensor);
    for (auto [dim, splits, cause] : llvm::zip(dims, annotation.sharding.dims, annotation.causes)) {
      if (splits.empty())
        continue;
      for (auto [factor, part] : llvm::zip(dim, project(splits, dim, tie.rule)))
        if (!part.empty() && tie.rule.factors[factor].kind != FactorKind::Whole)
          claims.push_back({index, factor, part, cause});
    }
  }
  auto weakness = [&](const Claim &claim) {
    return std::pair(claim.cause.rank, -typeOf(tie.tensors[claim.tensor]).getNumElements());
  };
  llvm::stable_sort(claims,
                    [&](const Claim &a, const Claim &b) { return weakness(a) < weakness(b); });
  return claims;
}

SmallVector<std::string> collectFactorNames(const Tie &tie, const Annotations &annotations) {
  SmallVector<std::string> names(tie.rule.factors.size());
  for (auto [tensor, dims] : llvm::zip(tie.tensors, tie.rule.tensors))
    for (auto [dim, name] : llvm::zip(dims, annotations.at(tensor).names))
      for (unsigned factor : dim)
        if (names[factor].empty())
          names[factor] = name;
  return names;
}

SmallVector<Value> spreadNames(const Tie &tie, Annotations &annotations) {
  SmallVector<std::string> names = collectFactorNames(tie, annotations);
  SmallVector<Value> changed;
  for (auto [tensor, dims] : llvm::zip(tie.tensors, tie.rule.tensors)) {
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
