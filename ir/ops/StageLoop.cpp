// mw.stage_loop.

#include "ir/ops/Verification.h"

namespace mw {

static std::optional<StageLoop::Over> parseOver(StringRef name) {
  for (int index = 0; index <= static_cast<int>(StageLoop::Over::Layers); ++index)
    if (auto over = static_cast<StageLoop::Over>(index); name == StringRef(toString(over)))
      return over;
  return std::nullopt;
}

/// The types of the carries, and then of one slice of each of `stacks`.
static SmallVector<Type> typesInBody(ValueRange carries, ValueRange stacks) {
  SmallVector<Type> types(carries.getTypes());
  llvm::append_range(types, llvm::map_range(stacks.getTypes(), ScanOp::sliceType));
  return types;
}

void StageLoopOp::build(OpBuilder &builder, OperationState &state, const StageLoop &loop,
                        ValueRange inits, ValueRange updated, ValueRange sliced) {
  const auto &[stages, layers, rounds, microBatches, hasForward, hasBackward] = loop.pipeline;
  SmallVector<Type> types(inits.getTypes());
  llvm::append_range(types, updated.getTypes());
  build(builder, state, types, toString(loop.over),
        {stages, layers, rounds, microBatches, hasForward ? 1 : 0, hasBackward ? 1 : 0},
        loop.isBackward, inits, updated, sliced);
  Block &body = state.regions.front()->emplaceBlock();
  for (Type type : typesInBody(inits, ValueRange(state.operands).drop_front(inits.size())))
    body.addArgument(type, state.location);
}

StageLoop StageLoopOp::getLoop() {
  ArrayRef<int64_t> sizes = getPipeline();
  return {{sizes[0], sizes[1], sizes[2], sizes[3], sizes[4] != 0, sizes[5] != 0},
          parseOver(getOver()).value_or(StageLoop::Over::Ticks),
          getBackward()};
}

LogicalResult StageLoopOp::verifyRegions() {
  if (!parseOver(getOver()) || getPipeline().size() != 6 || !getLoop().pipeline.isSound())
    return emitOpError("is not a loop of a pipeline");
  if (!llvm::equal(getResultTypes(), getOperands().drop_back(getSliced().size()).getTypes()))
    return emitOpError("must give what it carries and updates as its results");
  ValueRange stacks = getOperands().drop_front(getInits().size());
  for (Value stack : stacks)
    if (rankOf(stack) == 0 || shapeOf(stack).front() != getLoop().extent())
      return emitOpError("has ") << getLoop().extent()
                                 << " indices, which must be the first size of " << stack.getType();
  return verifyRegion(getRegion(), "body", typesInBody(getInits(), stacks),
                      typesInBody(getInits(), getUpdated()));
}

SmallVector<DataFlowEdge> StageLoopOp::getDataFlowEdges() {
  using Kind = DataFlowEdge::Kind;
  return llvm::map_to_vector((*this)->getOpOperands(), [&](OpOperand &operand) {
    unsigned index = operand.getOperandNumber();
    if (index >= getNumResults())
      return DataFlowEdge{Kind::Slice, &operand, getBody()->getArgument(index)};
    return DataFlowEdge{index < getInits().size() ? Kind::Carry : Kind::Update,
                        &operand,
                        getBody()->getArgument(index),
                        {&getBody()->getTerminator()->getOpOperand(index)},
                        (*this)->getOpResult(index)};
  });
}

void StageLoopOp::eraseEdgeOperand(unsigned index) {
  for (MutableOperandRange group : {getInitsMutable(), getUpdatedMutable(), getSlicedMutable()}) {
    if (index < group.size())
      return group.erase(index);
    index -= group.size();
  }
}

} // namespace mw
