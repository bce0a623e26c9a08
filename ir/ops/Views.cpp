// The ops that repeat or rearrange a tensor's elements.

#include "ir/Pullback.h"
#include "ir/ops/Verification.h"

namespace mw {

//===------------------------------------------------------------------------------------------===//
// mw.broadcast
//===------------------------------------------------------------------------------------------===//

LogicalResult BroadcastOp::verify() {
  if (failed(verifyOneForEachDim(*this, getDims())) ||
      failed(verifyDims(*this, getDims(), rankOf(getResult()))))
    return failure();
  for (auto [size, dim] : llvm::zip(shapeOf(getInput()), getDims()))
    if (size != 1 && size != shapeOf(getResult())[dim])
      return emitOpError("cannot make dimension ")
             << dim << ", of size " << shapeOf(getResult())[dim] << ", from one of size " << size;
  return verifyElementsKept(*this);
}

FactorRule BroadcastOp::getFactorRule() {
  FactorRule rule = FactorRule::matching(*this);
  rule.tensors[0].clear();
  for (auto [size, dim] : llvm::zip(shapeOf(getInput()), getDims()))
    rule.tensors[0].push_back(size == 1 ? DimFactors{} : DimFactors{static_cast<unsigned>(dim)});
  return rule;
}

void BroadcastOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) {
    // The result's dimensions that the input really has, in the input's order.
    SmallVector<int64_t> own;
    for (auto [dim, size] : llvm::zip(getDims(), shapeOf(getInput())))
      if (size > 1)
        own.push_back(dim);
    auto repeated = llvm::filter_to_vector(llvm::seq(typeOf(dy).getRank()), [&](int64_t dim) {
      return !llvm::is_contained(own, dim);
    });
    Value summand = b.convert(dy, pullback.cotangentElement(getInput()));
    Value sum = repeated.empty() ? summand : b.reduce(Reduction::Sum, summand, repeated);
    auto order = llvm::map_to_vector(own, [&](int64_t dim) -> int64_t {
      return llvm::count_if(own, [&](int64_t other) { return other < dim; });
    });
    return b.reshape(b.transpose(sum, order), shapeOf(getInput()));
  });
}

//===------------------------------------------------------------------------------------------===//
// mw.transpose
//===------------------------------------------------------------------------------------------===//

LogicalResult TransposeOp::verify() {
  if (failed(verifyOneForEachDim(*this, getPermutation())) ||
      failed(verifyDims(*this, getPermutation(), rankOf(getInput()))))
    return failure();
  return verifyResult(*this, llvm::map_to_vector(getPermutation(), [&](int64_t dim) {
    return shapeOf(getInput())[dim];
  }));
}

FactorRule TransposeOp::getFactorRule() {
  FactorRule rule = FactorRule::elementwise(shapeOf(getInput()), 1);
  rule.addTensor(llvm::to_vector_of<unsigned>(getPermutation()));
  return rule;
}

void TransposeOp::differentiate(Pullback &pullback) {
  SmallVector<int64_t> inverse(rankOf(*this));
  for (auto [dim, source] : llvm::enumerate(getPermutation()))
    inverse[source] = static_cast<int64_t>(dim);
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) { return b.transpose(dy, inverse); });
}

//===------------------------------------------------------------------------------------------===//
// mw.reshape
//===------------------------------------------------------------------------------------------===//

LogicalResult ReshapeOp::verify() {
  int64_t before = getInput().getType().getNumElements(), after = getType().getNumElements();
  if (before != after)
    return emitOpError("cannot make ") << after << " elements of " << before;
  return verifyElementsKept(*this);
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

/// It is one if it merges no dimensions.
bool ReshapeOp::isView() {
  FactorRule rule = getFactorRule();
  return llvm::all_of(rule.tensors.back(), [&](const DimFactors &dim) {
    return dim.empty() || (dim.size() == 1 && rule.factors[dim[0]].kind != FactorKind::Whole);
  });
}

void ReshapeOp::differentiate(Pullback &pullback) {
  pullback.addToInput(
      *this, [&](TensorBuilder &b, Value dy) { return b.reshape(dy, shapeOf(getInput())); });
}

//===------------------------------------------------------------------------------------------===//
// mw.reverse
//===------------------------------------------------------------------------------------------===//

LogicalResult ReverseOp::verify() { return verifyDims(*this, getDims(), rankOf(getInput())); }

FactorRule ReverseOp::getFactorRule() {
  return FactorRule::matching(*this, getDims(), FactorKind::Whole);
}

IndexMap ReverseOp::indexOperand(const IndexMap &result) {
  IndexMap operand = result;
  for (int64_t dim : getDims()) {
    operand.indices[dim] = {result.zero().strides, shapeOf(*this)[dim] - 1};
    operand.indices[dim].addScaled(result.indices[dim], -1);
  }
  return operand;
}

void ReverseOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) { return b.reverse(dy, getDims()); });
}

} // namespace mw
