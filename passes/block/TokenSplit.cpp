#include "passes/block/TokenSplit.h"

#include "ir/Types.h"

namespace mw {

static bool isAllReduce(Operation *op) {
  if (auto wait = dyn_cast<WaitOp>(op))
    op = wait.getFuture().getDefiningOp();
  auto start = dyn_cast_if_present<StartOp>(op);
  return start && start.getKind() == StringRef(toString(CollectiveKind::AllReduce));
}

std::optional<TokenSplit> splitAlong(Operation *op, Value tensor, size_t dim) {
  if (isAllReduce(op))
    return TokenSplit{dim, dim};
  std::optional<FactorRule> rule = getFactorRule(op);
  if (!rule || op->getNumResults() != 1)
    return std::nullopt;
  SmallVector<Value> tensors = getTensors(op);
  const DimFactors &tokens = rule->tensors[llvm::find(tensors, tensor) - tensors.begin()][dim];
  if (tokens.size() != 1)
    return std::nullopt;
  FactorKind kind = rule->factors[tokens.front()].kind;
  bool sums = kind == FactorKind::Reduced && rule->combiner == Combiner::Sum &&
              isa<FloatType>(elementOf(op->getResult(0)));
  if (kind != FactorKind::Parallel && !sums)
    return std::nullopt;

  TokenSplit split(tensors.size());
  for (auto [found, dims] : llvm::zip(split, rule->tensors)) {
    for (auto [index, factors] : llvm::enumerate(dims)) {
      if (factors == tokens)
        found = index;
      else if (llvm::is_contained(factors, tokens.front()))
        return std::nullopt;
    }
  }
  return split;
}

} // namespace mw
