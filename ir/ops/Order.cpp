// The ops that put elements in order.

#include "ir/Letters.h"
#include "ir/Pullback.h"
#include "ir/ops/Verification.h"

namespace mw {

/// The cotangent of `input`, given that of its elements at `indices` along `dim`.
static Value putBack(TensorBuilder &b, Value dy, Value indices, size_t dim, Value input) {
  std::string taken = Subscripts::alphabet(rankOf(input)), whole = taken;
  whole[dim] = 'z';
  return b.scatterSum(spell(taken, taken, whole), b.widen(dy), indices, shapeOf(input));
}

//===------------------------------------------------------------------------------------------===//
// mw.sort
//===------------------------------------------------------------------------------------------===//

LogicalResult SortOp::verify() {
  if (getKeysAttr() && getKeysAttr().getInt() < 1)
    return emitOpError("needs a key");
  if (getKeys() > getInputs().size())
    return emitOpError("has ") << getInputs().size() << " operands, too few for " << getKeys()
                               << " keys";
  Value first = getInputs().front();
  for (Value input : getInputs())
    if (shapeOf(input) != shapeOf(first))
      return emitOpError("needs operands of one shape, not ")
             << first.getType() << " and " << input.getType();
  return verifyDims(*this, getDimAttr().getInt(), rankOf(first));
}

FactorRule SortOp::getFactorRule() {
  return FactorRule::matching(*this, getDimAttr().getInt(), FactorKind::Gathered);
}

/// Sorts the keys again, with their indices, so that the forward pass need not keep these.
void SortOp::differentiate(Pullback &pullback) {
  TensorBuilder &b = pullback.b;
  Value indices;
  auto findIndices = [&] {
    auto operands = llvm::map_to_vector(getInputs().take_front(getKeys()),
                                        [&](Value key) { return pullback.primal(key); });
    operands.push_back(b.iota(shapeOf(operands.front()), getDim()));
    return SortOp::create(b, ValueRange(operands).getTypes(), operands, getDim(), getKeys(),
                          getDescending())
        .getResults()
        .back();
  };
  for (auto [input, result] : llvm::zip(getInputs(), getResults()))
    if (pullback.hasCotangent(result))
      pullback.add(input, [&] {
        indices = indices ? indices : findIndices();
        return putBack(b, pullback.cotangent(result), indices, getDim(), input);
      });
}

//===------------------------------------------------------------------------------------------===//
// mw.top_k
//===------------------------------------------------------------------------------------------===//

LogicalResult TopKOp::verify() {
  if (failed(verifyDims(*this, getDimAttr().getInt(), rankOf(getInput()))))
    return failure();
  if (rankOf(getValues()) != rankOf(getInput()))
    return emitOpError("must keep the number of dimensions");
  SmallVector<int64_t> shape(shapeOf(getInput()));
  int64_t k = shapeOf(getValues())[getDim()], size = std::exchange(shape[getDim()], k);
  if (k > size)
    return emitOpError("takes ") << k << " elements, but dimension " << getDim() << " has " << size;
  Type index = elementOf(getIndices());
  if (shapeOf(getIndices()) != shapeOf(getValues()) ||
      !(index.isInteger(32) || index.isInteger(64)))
    return emitOpError("needs indices of i32 or i64, in the shape of its values");
  if (!llvm::isIntN(index.getIntOrFloatBitWidth(), size))
    return emitOpError("cannot count to ") << size << " in " << index;
  return verifyResult(*this, shape);
}

FactorRule TopKOp::getFactorRule() {
  FactorRule rule = FactorRule::matching(*this, getDimAttr().getInt(), FactorKind::Whole);
  rule.tensors.front()[getDim()] = {
      rule.addFactor(shapeOf(getInput())[getDim()], FactorKind::Merged)};
  return rule;
}

void TopKOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) {
    return putBack(b, dy, pullback.primal(getIndices()), getDim(), getInput());
  });
}

} // namespace mw
