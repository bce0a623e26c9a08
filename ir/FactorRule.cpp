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

FactorRule FactorRule::matching(Operation *op, ArrayRef<int64_t> dims, FactorKind kind) {
  FactorRule rule = FactorRule::elementwise(shapeOf(op->getResult(0)), getTensors(op).size());
  for (int64_t dim : dims)
    rule.factors[dim].kind = kind;
  return rule;
}

std::optional<FactorRule> getFactorRule(Operation *op) {
  if (auto withRule = dyn_cast<FactorOpInterface>(op))
    return withRule.getFactorRule();
  if (isElementwise(op) || isGenerated(op))
    return FactorRule::matching(op);
  if (isa<arith::ConstantOp>(op) && isSupportedTensor(op->getResultTypes()[0])) {
    auto dims = llvm::to_vector(llvm::seq(typeOf(op->getResult(0)).getRank()));
    return FactorRule::matching(op, dims, FactorKind::Whole);
  }
  return std::nullopt;
}

FactorRule FactorRule::lettered(Operation *op, const Subscripts &subscripts, FactorKind absent) {
  std::string letters = subscripts.letters();
  FactorRule rule;
  for (char letter : letters)
    rule.addFactor(0, subscripts.result.contains(letter) ? FactorKind::Parallel : absent);
  rule.addLetteredTensors(op, letters, {subscripts.lhs, subscripts.rhs, subscripts.result});
  return rule;
}

void FactorRule::addLetteredTensors(Operation *op, StringRef letters, ArrayRef<StringRef> words) {
  for (auto [word, tensor] : llvm::zip(words, getTensors(op))) {
    SmallVector<unsigned> indices;
    for (auto [letter, size] : llvm::zip(word, shapeOf(tensor))) {
      indices.push_back(letters.find(letter));
      factors[indices.back()].size = size;
    }
    addTensor(indices);
  }
}

} // namespace mw
