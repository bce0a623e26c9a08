#include "passes/fuse/Recomputability.h"

#include "ir/State.h"

namespace mw {

/// Enough for a sigmoid or a GELU. A GPU does about ten additions while it moves one byte.
constexpr int64_t kMostArithmetic = 40;
constexpr size_t kMostInputs = 6;

bool isWideningCast(Operation *op) {
  return isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op);
}

bool needsStoredOperand(OpOperand &use) {
  Operation *user = use.getOwner();
  if (user->getBlock() != use.get().getParentBlock())
    return true;
  // These may read any element, and not just the one that their position gives.
  if (auto update = dyn_cast<UpdateOp>(user))
    return &use == &update.getTableMutable();
  if (isa<GatherOp, PadOp>(user))
    return use.getOperandNumber() == 0;
  return !isPointwise(user) && !isView(user) && !user->hasTrait<trait::FusesOperands>();
}

static int64_t arithmeticOf(Operation *op) {
  if (isView(op) || isa<arith::ConstantOp>(op))
    return 0;
  if (isa<arith::DivFOp, math::SqrtOp, math::RsqrtOp>(op))
    return 4;
  // The back ends have their own short code for these. Other functions are calls of a library.
  if (isa<math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp>(op))
    return elementOf(op->getResult(0)).isF64() ? kMostArithmetic + 1 : 12;
  bool isSimple =
      isa<math::AbsFOp, math::AbsIOp, math::CopySignOp, math::FmaOp, IotaOp>(op) ||
      (isa<arith::ArithDialect>(op->getDialect()) &&
       !isa<arith::RemFOp, arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op));
  return isSimple ? 1 : kMostArithmetic + 1;
}

Recomputability::Recomputability(func::FuncOp function) {
  collectState(function);
  function.walk([&](Operation *op) {
    if (op->getNumResults() == 1 && isa<RankedTensorType>(op->getResult(0).getType()) &&
        (isElementwise(op) || isView(op) || isGenerated(op)))
      if (std::optional<Formula> formula = derive(op))
        formulas[op] = std::move(*formula);
  });
}

/// The updated arguments and their new values, and all that has the same memory as one of those.
void Recomputability::collectState(func::FuncOp function) {
  SmallVector<Value> pending;
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (Value old = getUpdatedArgument(function, result.getOperandNumber()))
      pending.append({old, result.get()});
  auto follow = [&](const std::optional<DataFlowEdge> &edge) {
    if (edge) {
      pending.append(edge->sources());
      pending.append(edge->targets());
    }
  };
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (!state.insert(value).second)
      continue;
    follow(edgeInto(value));
    if (auto reshape = value.getDefiningOp<ReshapeOp>())
      pending.push_back(reshape.getInput());
    for (OpOperand &use : value.getUses()) {
      follow(edgeFrom(use));
      if (isa<ReshapeOp>(use.getOwner()))
        pending.push_back(use.getOwner()->getResult(0));
    }
  }
}

std::optional<Recomputability::Formula> Recomputability::derive(Operation *op) const {
  Formula formula{.cost = arithmeticOf(op)};
  for (OpOperand &use : op->getOpOperands())
    if (!addOperand(formula, use))
      return std::nullopt;
  if (formula.cost > kMostArithmetic || formula.inputs.size() > kMostInputs)
    return std::nullopt;
  return formula;
}

bool Recomputability::addOperand(Formula &formula, OpOperand &use) const {
  Value operand = use.get();
  Operation *producer = operand.getDefiningOp(), *user = use.getOwner();
  bool isFree = producer && (isView(producer) || isGenerated(producer));
  bool mayBeInlined = producer && !isa<BroadcastOp>(user) &&
                      (isPointwise(producer) || isa<Contraction>(producer)) &&
                      (operand.hasOneUse() || formulas.contains(producer)) &&
                      llvm::none_of(operand.getUses(), needsStoredOperand);
  // An operand with no other use would have to be stored in the user's place, which gains nothing
  // unless it is narrower.
  if (isFree ||
      (mayBeInlined && (costOf(producer) || (operand.hasOneUse() && !isWideningCast(user))))) {
    auto inner = formulas.find(producer);
    if (inner == formulas.end())
      return false;
    formula.inputs.insert_range(inner->second.inputs);
    formula.cost += inner->second.cost;
    return true;
  }
  formula.inputs.insert(operand);
  return !state.contains(operand);
}

std::optional<int64_t> Recomputability::costOf(Operation *op) const {
  auto found = formulas.find(op);
  if (found == formulas.end())
    return std::nullopt;
  int64_t read = 0;
  for (Value input : found->second.inputs)
    read += bytesOf(input);
  // The margin is for gains and row statistics.
  int64_t own = bytesOf(op->getResult(0));
  return read <= own + own / 4 ? std::optional(found->second.cost) : std::nullopt;
}

} // namespace mw
