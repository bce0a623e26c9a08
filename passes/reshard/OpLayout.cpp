#include "passes/reshard/OpLayout.h"

#include "ir/Types.h"
#include "sharding/Reshard.h"

namespace mw {

OpLayout OpLayout::grant(ArrayRef<Claim> claims, const FactorRule &rule) {
  Sharding taken = Sharding::replicated(rule.factors.size());
  std::vector<Cause> causes(rule.factors.size());
  for (const Claim &claim : claims) {
    Splits &current = taken.dims[claim.factor];
    Splits extended = extend(current, claim.splits, [&](Axis axis) { return taken.isFree(axis); });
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
    for (auto [dim, cuts] : llvm::zip(tensor, sharding.dims))
      for (auto [factor, part] : llvm::zip(dim, project(cuts, dim, rule)))
        if (splits[factor].empty() && rule.factors[factor].kind != FactorKind::Whole)
          splits[factor] = part;
  keepExpressible(splits, rule);
  return {splits, std::vector<Cause>(splits.size()), {}};
}

/// In a ring, one axis cuts both the queries and the keys. A tensor that has both dimensions, such
/// as a bias, keeps all keys for its own queries.
static void keepKeysWhole(Sharding &sharding, const TensorFactors &tensor) {
  auto dimOf = [&](ScoreDim dim) {
    return static_cast<size_t>(llvm::find(tensor, DimFactors{static_cast<unsigned>(dim)}) -
                               tensor.begin());
  };
  size_t query = dimOf(ScoreDim::Query), key = dimOf(ScoreDim::Key);
  if (query < tensor.size() && key < tensor.size() && sharding.dims[query] == sharding.dims[key])
    sharding.dims[key].clear();
}

SmallVector<Sharding> OpLayout::shardings(Operation *op, const FactorRule &rule) const {
  // Attention merges the parts of its keys by itself.
  bool attends = isa<AttentionOp>(op);
  std::vector<Axis> summed = carried;
  for (auto [factor, cuts] : llvm::zip(rule.factors, splits))
    if (!attends && (factor.kind == FactorKind::Reduced || factor.kind == FactorKind::Indexed))
      llvm::append_range(summed, axesOf(cuts));

  SmallVector<Sharding> all;
  for (auto [index, tensor] : llvm::enumerate(rule.tensors)) {
    Sharding &sharding = all.emplace_back(shardingOf(tensor, splits, rule));
    if (attends)
      keepKeysWhole(sharding, tensor);
    if (index < op->getNumOperands())
      sharding.setPartial(carried, Combiner::Sum);
    else
      sharding.setPartial(summed, rule.combiner);
  }
  return all;
}

bool isLinear(Operation *op) {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getReduction() == Reduction::Sum;
  return isa<arith::AddFOp, arith::SubFOp, arith::NegFOp, TransposeOp, ReshapeOp>(op);
}

SmallVector<OpLayout> candidateLayouts(const Tie &tie, const Annotations &annotations) {
  SmallVector<Claim> claims = collectClaims(tie, annotations);
  SmallVector<OpLayout> layouts;
  // The result goes first in the first candidate, which wins where the costs are equal.
  for (size_t first : llvm::reverse(llvm::seq(tie.tensors.size()))) {
    SmallVector<Claim> ordered = claims;
    llvm::stable_sort(ordered, [&](const Claim &a, const Claim &b) {
      return std::pair(a.cause.rank, a.tensor != first) <
             std::pair(b.cause.rank, b.tensor != first);
    });
    OpLayout layout = OpLayout::grant(ordered, tie.rule);
    if (llvm::none_of(layouts, [&](const OpLayout &seen) { return seen.splits == layout.splits; }))
      layouts.push_back(layout);
  }
  return layouts;
}

int64_t reshardBytes(const Mesh &mesh, Value tensor, const Sharding &from, const Sharding &to) {
  if (from == to)
    return 0;
  return reshardBytes(mesh, shapeOf(tensor).vec(), getDType(tensor.getType()), from, to);
}

} // namespace mw
