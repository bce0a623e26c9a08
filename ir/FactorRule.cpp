// The factor rule of every op.

#include "ir/FactorRule.h"

#include "ir/Types.h"

namespace mw {

void FactorRule::addTensor(ArrayRef<unsigned> indices) {
  TensorFactors &tensor = tensors.emplace_back();
  for (unsigned index : indices)
    tensor.push_back({index});
}

FactorRule FactorRule::elementwise(ArrayRef<int64_t> shape, size_t count) {
  FactorRule rule;
  SmallVector<unsigned> indices;
  for (int64_t size : shape)
    indices.push_back(rule.addFactor(size));
  for (size_t tensor = 0; tensor < count; ++tensor)
    rule.addTensor(indices);
  return rule;
}

SmallVector<Value> getTensors(Operation *op) {
  SmallVector<Value> tensors(op->getOperands());
  llvm::append_range(tensors, op->getResults());
  return tensors;
}

/// The rule of an op whose tensors match dimension for dimension, with `dims` of the given kind.
static FactorRule matchingDims(Operation *op, ArrayRef<int64_t> dims = {},
                               FactorKind kind = FactorKind::Parallel) {
  FactorRule rule = FactorRule::elementwise(shapeOf(op->getResult(0)), getTensors(op).size());
  for (int64_t dim : dims)
    rule.factors[dim].kind = kind;
  return rule;
}

std::optional<FactorRule> getFactorRule(Operation *op) {
  if (auto withRule = dyn_cast<FactorOpInterface>(op))
    return withRule.getFactorRule();
  if (isElementwise(op) || isGenerated(op))
    return matchingDims(op);
  if (isa<arith::ConstantOp>(op) && isSupportedTensor(op->getResultTypes()[0])) {
    auto dims = llvm::to_vector(llvm::seq(typeOf(op->getResult(0)).getRank()));
    return matchingDims(op, dims, FactorKind::Whole);
  }
  return std::nullopt;
}

/// A factor for each letter. Those that the result lacks are of the given kind.
static FactorRule fromSubscripts(Operation *op, const Subscripts &subscripts, FactorKind absent) {
  std::string letters = subscripts.letters();
  FactorRule rule;
  for (char letter : letters)
    rule.addFactor(0, subscripts.result.contains(letter) ? FactorKind::Parallel : absent);
  std::array<StringRef, 3> words{subscripts.lhs, subscripts.rhs, subscripts.result};
  for (auto [word, tensor] : llvm::zip(words, getTensors(op))) {
    SmallVector<unsigned> indices;
    for (auto [letter, size] : llvm::zip(word, shapeOf(tensor))) {
      indices.push_back(letters.find(letter));
      rule.factors[indices.back()].size = size;
    }
    rule.addTensor(indices);
  }
  return rule;
}

/// The dimensions along which a slice or a pad moves or resizes its input.
static FactorRule windowRule(Operation *op, ArrayRef<int64_t> offsets) {
  SmallVector<int64_t> dims;
  for (auto [dim, offset] : llvm::enumerate(offsets))
    if (offset != 0 || shapeOf(op->getOperand(0))[dim] != shapeOf(op->getResult(0))[dim])
      dims.push_back(static_cast<int64_t>(dim));
  return matchingDims(op, dims, FactorKind::Windowed);
}

FactorRule EinsumOp::getFactorRule() {
  return fromSubscripts(*this, getSubscripts(), FactorKind::Reduced);
}

FactorRule GatherOp::getFactorRule() {
  return fromSubscripts(*this, getSubscripts(), FactorKind::Indexed);
}

FactorRule ScatterOp::getFactorRule() {
  FactorRule rule = fromSubscripts(*this, getSubscripts(), FactorKind::Reduced);
  rule.factors[getIndexedDim()].kind = FactorKind::Indexed;
  rule.combiner = toCombiner(getReduction());
  return rule;
}

/// Each device sees all updates, and takes those that fall into its part of the table.
FactorRule UpdateOp::getFactorRule() {
  FactorRule rule = fromSubscripts(*this, getSubscripts(), FactorKind::Whole);
  rule.factors[getIndexedDim()].kind = FactorKind::Indexed;
  rule.tensors.push_back(TensorFactors(rule.tensors.back()));
  return rule;
}

FactorRule ConstrainOp::getFactorRule() { return matchingDims(*this); }
FactorRule IotaOp::getFactorRule() { return matchingDims(*this); }
FactorRule ReverseOp::getFactorRule() { return matchingDims(*this, getDims(), FactorKind::Whole); }
FactorRule SliceOp::getFactorRule() { return windowRule(*this, getOffsets()); }
FactorRule PadOp::getFactorRule() { return windowRule(*this, getOffsets()); }

FactorRule ConcatOp::getFactorRule() {
  return matchingDims(*this, getDimAttr().getInt(), FactorKind::Windowed);
}

FactorRule CumsumOp::getFactorRule() {
  return matchingDims(*this, getDimAttr().getInt(), FactorKind::Whole);
}

FactorRule SoftmaxOp::getFactorRule() {
  return matchingDims(*this, getDimAttr().getInt(), FactorKind::Whole);
}

FactorRule BroadcastOp::getFactorRule() {
  FactorRule rule = matchingDims(*this);
  rule.tensors[0].clear();
  for (auto [size, dim] : llvm::zip(shapeOf(getInput()), getDims()))
    rule.tensors[0].push_back(size == 1 ? DimFactors{} : DimFactors{static_cast<unsigned>(dim)});
  return rule;
}

FactorRule TransposeOp::getFactorRule() {
  FactorRule rule = FactorRule::elementwise(shapeOf(getInput()), 1);
  rule.addTensor(llvm::to_vector_of<unsigned>(getPermutation()));
  return rule;
}

FactorRule ReduceOp::getFactorRule() {
  FactorRule rule = FactorRule::elementwise(shapeOf(getInput()), 1);
  for (int64_t dim : getDims())
    rule.factors[dim].kind = FactorKind::Reduced;
  SmallVector<unsigned> kept;
  for (auto [index, factor] : llvm::enumerate(rule.factors))
    if (factor.kind == FactorKind::Parallel)
      kept.push_back(index);
  rule.addTensor(kept);
  rule.combiner = toCombiner(getReduction());
  return rule;
}

/// Walks both shapes from the major end, and takes off what their current dimensions have in
/// common. Where that is nothing ([2, 3] to [3, 2]), each side gets factors of its own, which stay
/// whole, until the two have covered as many elements again.
FactorRule ReshapeOp::getFactorRule() {
  struct Side {
    SmallVector<int64_t> left;
    TensorFactors factors;
    size_t dim = 0;
    int64_t covered = 1;

    int64_t current() {
      while (dim < left.size() && left[dim] == 1)
        ++dim;
      return dim < left.size() ? left[dim] : 1;
    }
    void take(unsigned factor, int64_t size) {
      factors[dim].push_back(factor);
      left[dim] /= size;
      covered *= size;
    }
  };
  auto sideOf = [](Value tensor) {
    return Side{llvm::to_vector(shapeOf(tensor)), TensorFactors(rankOf(tensor))};
  };
  Side from = sideOf(getInput()), to = sideOf(getResult());

  FactorRule rule;
  while (from.current() > 1 || to.current() > 1) {
    int64_t common = std::gcd(from.current(), to.current());
    if (from.covered == to.covered && common > 1) {
      unsigned factor = rule.addFactor(common);
      from.take(factor, common);
      to.take(factor, common);
      continue;
    }
    Side &behind = from.covered <= to.covered ? from : to;
    int64_t size = behind.current();
    behind.take(rule.addFactor(size, FactorKind::Whole), size);
  }
  rule.tensors = {from.factors, to.factors};
  return rule;
}

namespace {

/// Adds the tensors of an attention, or of its gradient, to their rule.
struct AttentionRule {
  static constexpr unsigned kBatch = 0, kHead = 1, kGroup = 2, kQuery = 3, kKey = 4, kD = 5, kE = 6;

  explicit AttentionRule(AnyAttention op) : op(op) {
    for (int64_t size : op.getScoreShape())
      rule.addFactor(size);
    rule.factors[kKey].kind = FactorKind::Reduced;
    rule.addFactor(shapeOf(op.getKey()).back(), FactorKind::Whole);
    rule.addFactor(shapeOf(op.getValue()).back(), FactorKind::Whole);
    if (rankOf(op.getQuery()) == 4)
      heads = {{kHead, kGroup}};
    addQueryKeyValue();
  }

  TensorFactors &addStatistic() {
    rule.addTensor({kBatch, kQuery});
    rule.tensors.back().append(heads);
    return rule.tensors.back();
  }
  void addOutput() { addStatistic().push_back({kE}); }
  void addQueryKeyValue() {
    addStatistic().push_back({kD});
    rule.addTensor({kBatch, kKey, kHead, kD});
    rule.addTensor({kBatch, kKey, kHead, kE});
  }
  void addExtras() {
    for (size_t extra = 0; extra < op.getExtras().size(); ++extra)
      rule.addTensor(llvm::map_to_vector(op.getDimsOfExtra(extra),
                                         [](ScoreDim dim) { return static_cast<unsigned>(dim); }));
  }

  AnyAttention op;
  FactorRule rule;
  TensorFactors heads{{kHead}, {kGroup}};
};

} // namespace

FactorRule AttentionOp::getFactorRule() {
  AttentionRule built(*this);
  if (getAlibi())
    built.rule.tensors.push_back(built.heads);
  if (getPadding())
    built.rule.addTensor({AttentionRule::kBatch, AttentionRule::kKey});
  if (getLengths())
    built.rule.addTensor({AttentionRule::kBatch});
  if (getDocuments())
    built.rule.addTensor({AttentionRule::kBatch, AttentionRule::kKey});
  built.addExtras();
  built.addOutput();
  for (size_t statistic = 0; statistic < getStatistics().size(); ++statistic)
    built.addStatistic();
  return built.rule;
}

FactorRule AttentionGradOp::getFactorRule() {
  AttentionRule built(*this);
  built.addOutput();
  for (int statistic = 0; statistic < 3; ++statistic)
    built.addStatistic();
  built.addExtras();
  built.addQueryKeyValue();
  // The keys' gradients sum over these, as the queries' do over the keys.
  built.rule.factors[AttentionRule::kGroup].kind = FactorKind::Reduced;
  built.rule.factors[AttentionRule::kQuery].kind = FactorKind::Reduced;
  return built.rule;
}

} // namespace mw
