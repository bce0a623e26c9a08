#include "passes/attention/ScoreCode.h"

namespace mw {

Value ScoreCode::mask() {
  Value sees = op.getMask().empty() ? Value() : copy(op.getMask(), {}).front();
  for (ScoreDim dim : inputs.padded)
    sees = b.both(sees, b.less(position(dim), static_cast<double>(op.getSize(dim))));
  return sees;
}

SmallVector<Value> ScoreCode::copy(Region &region, Value score) {
  IRMapping mapping;
  if (score)
    mapping.map(region.getArgument(0), score);
  for (auto [index, argument] : llvm::enumerate(region.getArguments().drop_front(score ? 1 : 0)))
    if (!argument.use_empty())
      mapping.map(argument, read(inputs.extras[index], op.getDimsOfExtra(index)));
  for (Operation &each : region.front().without_terminator()) {
    if (auto at = dyn_cast<PositionOp>(each))
      mapping.map(at, position(at.getDim()));
    else
      widen(b.clone(each, mapping));
  }
  return llvm::map_to_vector(region.front().getTerminator()->getOperands(),
                             [&](Value yielded) { return mapping.lookup(yielded); });
}

void ScoreCode::widen(Operation *scalar) {
  if (shape.empty())
    return;
  auto type = RankedTensorType::get(shape, scalar->getResult(0).getType());
  scalar->getResult(0).setType(type);
  if (auto constant = dyn_cast<arith::ConstantOp>(scalar))
    constant.setValueAttr(DenseElementsAttr::get(type, Attribute(constant.getValue())));
}

} // namespace mw
