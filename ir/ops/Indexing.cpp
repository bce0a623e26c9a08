// The ops that make indices, or read and write at them.

#include "ir/Letters.h"
#include "ir/Pullback.h"
#include "ir/ops/Verification.h"

namespace mw {

/// Checks a gather or a scatter, by the letters of its table and of the entries that it looks up or
/// puts in.
static LogicalResult verifyIndexing(Operation *op, StringRef table, StringRef indices,
                                    StringRef entries) {
  if (indices.find_first_not_of(entries) != StringRef::npos)
    return op->emitOpError("needs every letter of the indices in \"") << entries << "\"";
  if (size_t stray = entries.find_first_not_of(table.str() + indices.str());
      stray != StringRef::npos)
    return op->emitOpError("has '") << entries[stray] << "' in neither the table nor the indices";
  if (llvm::count_if(table, [&](char letter) { return !entries.contains(letter); }) != 1)
    return op->emitOpError("needs exactly one letter of the table that \"")
           << entries << "\" lacks";
  Type index = elementOf(op->getOperand(1));
  if (!index.isInteger() || index.isInteger(1))
    return op->emitOpError("needs integer indices");
  return verifyElementsKept(op);
}

//===------------------------------------------------------------------------------------------===//
// mw.iota
//===------------------------------------------------------------------------------------------===//

LogicalResult IotaOp::verify() {
  if (elementOf(getResult()).isInteger(1))
    return emitOpError("cannot count in i1");
  return verifyDims(*this, getDimAttr().getInt(), rankOf(getResult()));
}

FactorRule IotaOp::getFactorRule() { return FactorRule::matching(*this); }

//===------------------------------------------------------------------------------------------===//
// mw.gather
//===------------------------------------------------------------------------------------------===//

size_t GatherOp::getIndexedDim() {
  Subscripts subscripts = getSubscripts();
  return subscripts.lhs.find_first_not_of(subscripts.result);
}

LogicalResult GatherOp::verify() {
  if (failed(verifySubscripts(*this, getSpec())))
    return failure();
  Subscripts subscripts = getSubscripts();
  return verifyIndexing(*this, subscripts.lhs, subscripts.rhs, subscripts.result);
}

FactorRule GatherOp::getFactorRule() {
  return FactorRule::lettered(*this, getSubscripts(), FactorKind::Indexed);
}

void GatherOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) {
    auto [table, indices, result] = getSubscripts();
    Value places = pullback.primal(getIndices());
    ArrayRef<int64_t> shape = shapeOf(getTable());
    if (llvm::any_of(indices, [&](char letter) { return !table.contains(letter); }))
      return b.scatterSum(spell(result, indices, table), b.widen(dy), places, shape);

    // No two lookups can meet, so this is elementwise, and can fuse.
    size_t dim = getIndexedDim();
    places = b.clamp(b.convert(places, b.getI64Type()), 0, static_cast<double>(shape[dim] - 1));
    Value hit = b.equal(b.iota(shape, dim), b.broadcast(places, shape, placesIn(table, indices)));
    return b.select(hit, b.broadcast(dy, shape, placesIn(table, result)), 0);
  });
}

//===------------------------------------------------------------------------------------------===//
// mw.scatter
//===------------------------------------------------------------------------------------------===//

size_t ScatterOp::getIndexedDim() {
  Subscripts subscripts = getSubscripts();
  return subscripts.result.find_first_not_of(subscripts.lhs);
}

LogicalResult ScatterOp::verify() {
  if (failed(verifySubscripts(*this, getSpec())))
    return failure();
  if (elementOf(getUpdates()).isInteger(1))
    return emitOpError("cannot combine i1; extend it first");
  Subscripts subscripts = getSubscripts();
  return verifyIndexing(*this, subscripts.result, subscripts.rhs, subscripts.lhs);
}

FactorRule ScatterOp::getFactorRule() {
  FactorRule rule = FactorRule::lettered(*this, getSubscripts(), FactorKind::Reduced);
  rule.factors[getIndexedDim()].kind = FactorKind::Indexed;
  rule.combiner = toCombiner(getReduction());
  return rule;
}

/// The updates that reach a maximum or a minimum share its cotangent equally.
void ScatterOp::differentiate(Pullback &pullback) {
  pullback.addToInput(*this, [&](TensorBuilder &b, Value dy) {
    auto [updates, indices, result] = getSubscripts();
    Value places = pullback.primal(getIndices());
    auto lookUp = [&](Value table) {
      return b.gather(spell(result, indices, updates), table, places);
    };
    if (getReduction() == Reduction::Sum)
      return lookUp(dy);
    Value reaches = b.equal(pullback.primal(getUpdates()), lookUp(pullback.primal(*this)));
    Value total = b.widen(dy);
    Value count =
        b.scatterSum(getSpec(), b.convert(reaches, elementOf(total)), places, shapeOf(dy));
    return b.select(reaches, lookUp(b.div(total, count)), 0);
  });
}

//===------------------------------------------------------------------------------------------===//
// mw.update
//===------------------------------------------------------------------------------------------===//

size_t UpdateOp::getIndexedDim() {
  Subscripts subscripts = getSubscripts();
  return subscripts.result.find_first_not_of(subscripts.lhs);
}

LogicalResult UpdateOp::verify() {
  if (failed(verifySubscripts(*this, getSpec())))
    return failure();
  Subscripts subscripts = getSubscripts();
  return verifyIndexing(*this, subscripts.result, subscripts.rhs, subscripts.lhs);
}

/// Each device sees all updates, and takes those that fall into its shard of the table.
FactorRule UpdateOp::getFactorRule() {
  FactorRule rule = FactorRule::lettered(*this, getSubscripts(), FactorKind::Whole);
  rule.factors[getIndexedDim()].kind = FactorKind::Indexed;
  rule.tensors.push_back(TensorFactors(rule.tensors.back()));
  return rule;
}

} // namespace mw
