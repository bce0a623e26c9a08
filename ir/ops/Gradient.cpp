// The ops that ask for gradients, and those that say how a program is to be differentiated.

#include "ir/Pullback.h"
#include "ir/ops/Verification.h"

namespace mw {

//===------------------------------------------------------------------------------------------===//
// mw.gradient
//===------------------------------------------------------------------------------------------===//

static SmallVector<Type> gradientTypes(ValueRange inputs) {
  return llvm::map_to_vector(inputs, [](Value input) -> Type {
    return typeOf(input).clone(getAccumulatorType(elementOf(input)));
  });
}

void GradientOp::build(OpBuilder &builder, OperationState &state, Value output, ValueRange inputs) {
  build(builder, state, gradientTypes(inputs), output, inputs);
}

LogicalResult GradientOp::verify() {
  if (getOutput().getType().getNumElements() != 1)
    return emitOpError("needs a scalar to differentiate, not ") << getOutput().getType();
  if (!llvm::all_of(getOperands(), [](Value operand) { return elementOf(operand).isFloat(); }))
    return emitOpError("needs floats");
  if (!llvm::equal(getResultTypes(), gradientTypes(getInputs())))
    return emitOpError("gives (") << gradientTypes(getInputs()) << ")";
  return success();
}

//===------------------------------------------------------------------------------------------===//
// mw.stop_gradient
//===------------------------------------------------------------------------------------------===//

FactorRule StopGradientOp::getFactorRule() { return FactorRule::matching(*this); }

ValueRange StopGradientOp::getDifferentiatedOperands() { return {}; }

void StopGradientOp::differentiate(Pullback &) {}

//===------------------------------------------------------------------------------------------===//
// mw.custom_gradient
//===------------------------------------------------------------------------------------------===//

LogicalResult CustomGradientOp::verifyRegions() {
  if (!llvm::all_of(getOperands(), [](Value operand) { return elementOf(operand).isFloat(); }))
    return emitOpError("needs floats");
  return verifyRegion(getBackward(), "region", getValues().getTypes(), getInputs().getTypes());
}

ValueRange CustomGradientOp::getDifferentiatedOperands() { return getInputs(); }

void CustomGradientOp::differentiate(Pullback &pullback) {
  TensorBuilder &b = pullback.b;
  IRMapping mapping;
  for (auto [argument, result] : llvm::zip(getBody()->getArguments(), getResults()))
    mapping.map(argument, b.convert(pullback.cotangent(result), elementOf(argument)));
  for (Value captured : getCapturedValues(*this))
    mapping.map(captured, pullback.primal(captured));
  for (Operation &op : getBody()->without_terminator())
    moveToPhase(b.clone(op, mapping), Phase::Backward);
  for (auto [input, term] : llvm::zip(getInputs(), getBody()->getTerminator()->getOperands()))
    pullback.add(input, [&] { return mapping.lookup(term); });
}

//===------------------------------------------------------------------------------------------===//
// mw.remat
//===------------------------------------------------------------------------------------------===//

void RematOp::build(OpBuilder &builder, OperationState &state, TypeRange results) {
  state.addTypes(results);
  state.addRegion()->emplaceBlock();
}

LogicalResult RematOp::verifyRegions() {
  return verifyRegion(getRegion(), "body", {}, getResultTypes());
}

SmallVector<DataFlowEdge> RematOp::getDataFlowEdges() { return getYieldedEdges(*this); }

//===------------------------------------------------------------------------------------------===//
// mw.barrier
//===------------------------------------------------------------------------------------------===//

SmallVector<DataFlowEdge> BarrierOp::getDataFlowEdges() {
  return llvm::map_to_vector(getResults(), [&](OpResult result) {
    return DataFlowEdge{.kind = DataFlowEdge::Kind::Forward,
                        .operand = &(*this)->getOpOperand(result.getResultNumber()),
                        .result = result};
  });
}

void BarrierOp::differentiate(Pullback &pullback) {
  for (auto [input, result] : llvm::zip(getInputs(), getResults()))
    if (pullback.hasCotangent(result))
      pullback.add(input, [&] { return pullback.cotangent(result); });
}

} // namespace mw
