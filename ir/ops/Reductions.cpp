// The ops that combine the elements along a dimension.

#include "ir/Pullback.h"
#include "ir/ops/Verification.h"

namespace mw {

//===------------------------------------------------------------------------------------------===//
// mw.reduce
//===------------------------------------------------------------------------------------------===//

LogicalResult ReduceOp::verify() {
  if (failed(verifyDims(*this, getDims(), rankOf(getInput()))))
    return failure();
  if (getReduction() == Reduction::Sum && elementOf(getInput()).isInteger(1))
    return emitOpError("cannot sum i1; extend it first, or take its max");
  SmallVector<int64_t> shape;
  for (auto [dim, size] : llvm::enumerate(shapeOf(getInput())))
    if (!llvm::is_contained(getDims(), static_cast<int64_t>(dim)))
      shape.push_back(size);
  return verifyResult(*this, shape);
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

bool ReduceOp::isLinear() { return getReduction() == Reduction::Sum; }

/// The elements that reach a maximum or a minimum share its cotangent equally.
void ReduceOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) {
    auto spread = [&](Value value) { return b.expand(value, shapeOf(getInput()), getDims()); };
    if (getReduction() == Reduction::Sum)
      return spread(dy);
    auto reaches = [&] {
      return b.equal(pullback.primal(getInput()), spread(pullback.primal(*this)));
    };
    Value total = b.widen(dy);
    Value count = b.reduce(Reduction::Sum, b.convert(reaches(), elementOf(total)), getDims());
    return b.select(reaches(), spread(b.div(total, count)), 0);
  });
}

//===------------------------------------------------------------------------------------------===//
// mw.cumsum
//===------------------------------------------------------------------------------------------===//

LogicalResult CumsumOp::verify() {
  if (elementOf(getInput()).isInteger(1))
    return emitOpError("cannot sum i1; extend it first");
  return verifyDims(*this, getDimAttr().getInt(), rankOf(getInput()));
}

FactorRule CumsumOp::getFactorRule() {
  return FactorRule::matching(*this, getDimAttr().getInt(), FactorKind::Scanned);
}

void CumsumOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) -> Value {
    return CumsumOp::create(b, dy, getDim(), !getReverse());
  });
}

/// Kernels accumulate along the last dimension.
Value CumsumOp::decompose(TensorBuilder &b) {
  size_t last = rankOf(*this) - 1;
  if (getDim() == last)
    return {};
  return b.swapDims(CumsumOp::create(b, b.swapDims(getInput(), getDim(), last), last, getReverse()),
                    getDim(), last);
}

//===------------------------------------------------------------------------------------------===//
// mw.softmax
//===------------------------------------------------------------------------------------------===//

LogicalResult SoftmaxOp::verify() {
  if (!elementOf(getInput()).isFloat())
    return emitOpError("needs floats");
  return verifyDims(*this, getDimAttr().getInt(), rankOf(getInput()));
}

FactorRule SoftmaxOp::getFactorRule() {
  return FactorRule::matching(*this, getDimAttr().getInt(), FactorKind::Whole);
}

/// As reductions, its dimension can be sharded.
Value SoftmaxOp::decompose(TensorBuilder &b) {
  int64_t dim = getDimAttr().getInt();
  Value x = b.widen(getInput());
  auto across = [&](Reduction reduction, Value value) {
    return b.expand(b.reduce(reduction, value, dim), shapeOf(x), dim);
  };
  // The result does not depend on the shift, so no gradient is sent through the maximum.
  Value shift = across(Reduction::Max, b.apply<StopGradientOp>(x));
  Value weights = b.apply<math::ExpOp>(b.sub(x, shift));
  return b.convert(b.div(weights, across(Reduction::Sum, weights)), elementOf(*this));
}

} // namespace mw
