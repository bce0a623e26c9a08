// Walks from a value back to the loads that it comes from.
#include "codegen/cpu/emit/RegionEvaluator.h"

#include "codegen/cpu/emit/ScalarOps.h"

namespace mw::cpu {

RegionEvaluator RegionEvaluator::at(Point inner) const {
  RegionEvaluator result = *this;
  result.point = std::move(inner);
  return result;
}

Expr RegionEvaluator::emit(Operation *op) {
  Builder &b = task.b;
  if (auto load = dyn_cast<LoadOp>(op)) {
    Expr shift = load.getDynamicOffset() ? evaluate(load.getDynamicOffset()) : 0;
    return task.view(load.getTensor(), load.getAccess()).load(point, shift);
  }
  if (auto index = dyn_cast<IndexOp>(op))
    return b.typed(point.offsets(b, index.getAccess().getStrides()) +
                   index.getAccess().getOffset());
  return applyScalarOp(
      b, op, llvm::map_to_vector(op->getOperands(), [&](Value x) { return evaluate(x); }));
}

Expr RegionEvaluator::evaluate(Value value) {
  if (!known.contains(value))
    bind(value, emit(value.getDefiningOp()));
  return known.at(value);
}

SmallVector<Expr> RegionEvaluator::evaluateYield(Region &region) {
  return llvm::map_to_vector(region.front().getTerminator()->getOperands(),
                             [&](Value yielded) { return evaluate(yielded); });
}

void RegionEvaluator::hoist(Region &region, const LoopAxis &axis) {
  DenseSet<Value> varying = valuesVaryingAlong(region, axis);
  for (Operation &op : region.getOps())
    for (Value result : op.getResults())
      if (!varying.contains(result))
        evaluate(result);
}

static AccessAttr accessOf(Operation &op) {
  return TypeSwitch<Operation *, AccessAttr>(&op)
      .Case<LoadOp, IndexOp>([](auto reader) { return reader.getAccess(); })
      .Default([](Operation *) { return AccessAttr(); });
}

DenseSet<Value> valuesVaryingAlong(Region &region, const LoopAxis &axis) {
  DenseSet<Value> varying(region.args_begin(), region.args_end());
  for (Operation &op : region.getOps()) {
    AccessAttr access = accessOf(op);
    if ((access && axis.moves(access.getStrides())) ||
        llvm::any_of(op.getOperands(), [&](Value operand) { return varying.contains(operand); }))
      varying.insert(op.result_begin(), op.result_end());
  }
  return varying;
}

SmallVector<ArrayRef<int64_t>> stridesIn(Region &region) {
  SmallVector<ArrayRef<int64_t>> strides;
  for (Operation &op : region.getOps())
    if (AccessAttr access = accessOf(op))
      strides.push_back(access.getStrides());
  return strides;
}

} // namespace mw::cpu
