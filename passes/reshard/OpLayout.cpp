#include "passes/reshard/OpLayout.h"

#include "ir/Types.h"
#include "sharding/AxisSets.h"
#include "sharding/Reshard.h"

namespace mw {

/// Whether rows travel between two factors: one is dispatched, and no tensor has both.
static bool isDispatchedBetween(const FactorRule &rule, unsigned one, unsigned other) {
  auto hasBoth = [&](const TensorFactors &tensor) {
    return llvm::is_contained(tensor, DimFactors{one}) &&
           llvm::is_contained(tensor, DimFactors{other});
  };
  return (rule.factors[one].kind == FactorKind::Dispatched ||
          rule.factors[other].kind == FactorKind::Dispatched) &&
         llvm::none_of(rule.tensors, hasBoth);
}

static bool isFreeFor(unsigned factor, Axis axis, const FactorSplits &taken,
                      const FactorRule &rule) {
  for (auto [other, splits] : llvm::enumerate(taken))
    for (const Split &split : splits)
      if (split.axis.conflictsWith(axis) &&
          !(isDispatchedBetween(rule, factor, other) && factoriseAlike(split.axis, axis)))
        return false;
  return true;
}

OpLayout OpLayout::grant(ArrayRef<Claim> claims, const FactorRule &rule) {
  Sharding taken = Sharding::replicated(rule.factors.size());
  std::vector<Cause> causes(rule.factors.size());
  for (const Claim &claim : claims) {
    const Factor &factor = rule.factors[claim.factor];
    if (!factor.isShardable() ||
        (factor.kind == FactorKind::Dispatched &&
         std::ranges::count(claim.splits, Placement::Zigzag, &Split::placement) > 0))
      continue;
    Splits &current = taken.dims[claim.factor];
    Splits extended = extend(current, claim.splits, [&](Axis axis) {
      return isFreeFor(claim.factor, axis, taken.dims, rule);
    });
    while (factor.kind == FactorKind::Scanned && runLength(factor.size, extended) == 0)
      extended.pop_back();
    if (extended != current)
      causes[claim.factor] = claim.cause;
    current = extended;
  }
  keepExpressible(taken.dims, rule);
  return {taken.dims, causes, {}};
}

OpLayout OpLayout::read(const FactorRule &rule, ArrayRef<Sharding> shardings) {
  FactorSplits splits(rule.factors.size());
  for (auto [tensor, sharding] : llvm::zip(rule.tensors, shardings))
    for (auto [dim, ofDim] : llvm::zip(tensor, sharding.dims))
      for (auto [factor, part] : llvm::zip(dim, project(ofDim, dim, rule)))
        if (splits[factor].empty() && rule.factors[factor].isShardable())
          splits[factor] = part;
  keepExpressible(splits, rule);
  return {splits, std::vector<Cause>(splits.size()), {}};
}

/// In a ring, one axis shards both the queries and the keys. A tensor that has both dimensions,
/// such as a bias, keeps all keys for its own queries.
static void keepKeysWhole(Sharding &sharding, const TensorFactors &tensor) {
  auto dimOf = [&](ScoreDim dim) {
    return static_cast<size_t>(llvm::find(tensor, DimFactors{static_cast<unsigned>(dim)}) -
                               tensor.begin());
  };
  size_t query = dimOf(ScoreDim::Query), key = dimOf(ScoreDim::Key);
  if (query < tensor.size() && key < tensor.size() && sharding.dims[query] == sharding.dims[key])
    sharding.dims[key].clear();
}

/// The axes that shard the reduced, indexed and scanned factors. A result is partial over those
/// that do not shard the result itself, through a factor that it keeps or one that rotates on a
/// ring.
static std::vector<Axis> summedAxes(const FactorSplits &splits, const FactorRule &rule) {
  std::vector<Axis> axes;
  for (auto [factor, ofFactor] : llvm::zip(rule.factors, splits))
    if (llvm::is_contained({FactorKind::Reduced, FactorKind::Indexed, FactorKind::Scanned},
                           factor.kind))
      llvm::append_range(axes, axesOf(ofFactor));
  return unite(axes);
}

SmallVector<Sharding> OpLayout::shardings(Operation *op, const FactorRule &rule) const {
  SmallVector<Sharding> all;
  for (auto [index, tensor] : llvm::enumerate(rule.tensors)) {
    Sharding &sharding = all.emplace_back(shardingOf(tensor, splits, rule));
    if (isa<AnyAttention>(op))
      keepKeysWhole(sharding, tensor);
    if (index < op->getNumOperands()) {
      sharding.setPartial(carried, Combiner::Sum);
    } else {
      std::vector<Axis> partial = subtract(summedAxes(splits, rule), sharding.usedAxes());
      llvm::append_range(partial, carried);
      sharding.setPartial(partial, rule.combiner);
    }
  }
  return all;
}

/// `layout`, with the axes that are claimed for gathered factors on parallel ones that they divide.
/// An all-to-all then takes the place of an all-gather, and no work is done twice.
static OpLayout moveToParallelFactors(OpLayout layout, ArrayRef<Claim> claims,
                                      const FactorRule &rule) {
  for (const Claim &claim : claims) {
    if (rule.factors[claim.factor].kind != FactorKind::Gathered)
      continue;
    for (Axis axis : axesOf(claim.splits))
      for (auto [factor, splits, cause] : llvm::zip(rule.factors, layout.splits, layout.causes))
        if (factor.kind == FactorKind::Parallel &&
            localSize(factor.size, splits) % axis.size == 0 &&
            Sharding{layout.splits, {}}.isFree(axis)) {
          splits.push_back({axis});
          splits = canonical(splits);
          cause = claim.cause;
        }
  }
  keepExpressible(layout.splits, rule);
  return layout;
}

SmallVector<OpLayout> candidateLayouts(const FactorGroup &group, const Annotations &annotations) {
  SmallVector<Claim> claims = collectClaims(group, annotations);
  SmallVector<OpLayout> layouts;
  auto offer = [&](OpLayout layout) {
    if (llvm::none_of(layouts, [&](const OpLayout &seen) { return seen.splits == layout.splits; }))
      layouts.push_back(std::move(layout));
  };
  // The result goes first in the first candidate, which wins where the costs are equal.
  for (size_t first : llvm::reverse(llvm::seq(group.tensors.size()))) {
    SmallVector<Claim> ordered = claims;
    llvm::stable_sort(ordered, [&](const Claim &a, const Claim &b) {
      return std::pair(a.cause.rank, a.tensor != first) <
             std::pair(b.cause.rank, b.tensor != first);
    });
    offer(OpLayout::grant(ordered, group.rule));
  }
  if (llvm::any_of(group.rule.factors,
                   [](Factor factor) { return factor.kind == FactorKind::Gathered; }))
    offer(moveToParallelFactors(layouts.front(), claims, group.rule));
  return layouts;
}

int64_t reshardBytes(const Mesh &mesh, Value tensor, const Sharding &from, const Sharding &to) {
  if (from == to)
    return 0;
  return reshardBytes(mesh, shapeOf(tensor).vec(), getDType(tensor.getType()), from, to);
}

} // namespace mw
