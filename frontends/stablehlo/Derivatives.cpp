#include "frontends/stablehlo/Derivatives.h"

#include "ir/TensorBuilder.h"

#include "mlir/IR/Matchers.h"

namespace mw::stablehlo {

/// With explicit mesh axes, JAX puts a constraint on every op of a formula.
static Value skipConstraints(Value value, SmallVectorImpl<ConstrainOp> &skipped) {
  while (auto constraint = value.getDefiningOp<ConstrainOp>())
    value = skipped.emplace_back(constraint).getInput();
  return value;
}

static bool isOne(Value value) {
  SmallVector<ConstrainOp> skipped;
  return matchPattern(skipConstraints(value, skipped), m_OneFloat());
}

static void raiseLogistic(arith::DivFOp quotient) {
  SmallVector<ConstrainOp> skipped;
  auto sum = skipConstraints(quotient.getRhs(), skipped).getDefiningOp<arith::AddFOp>();
  if (!sum || !isOne(quotient.getLhs()) || !llvm::any_of(sum->getOperands(), isOne))
    return;
  Value term = isOne(sum.getLhs()) ? sum.getRhs() : sum.getLhs();
  auto exponential = skipConstraints(term, skipped).getDefiningOp<math::ExpOp>();
  if (!exponential)
    return;

  TensorBuilder b(quotient);
  Value exponent = skipConstraints(exponential.getOperand(), skipped);
  auto negation = exponent.getDefiningOp<arith::NegFOp>();
  Value x = negation ? negation.getOperand() : b.negate(exponent);
  for (ConstrainOp constraint : llvm::reverse(skipped)) {
    Operation *copy = b.clone(*constraint);
    copy->setOperand(0, x);
    x = copy->getResult(0);
  }
  quotient.replaceAllUsesWith(b.apply<LogisticOp>(x));
}

void raiseLogistics(func::FuncOp function) { function.walk(raiseLogistic); }

/// Lets gradients out of the formula that only `choice`, an operand of `select`, uses just where it
/// is selected.
static void maskFormula(arith::SelectOp select, OpOperand &choice) {
  SmallVector<Operation *> formula;
  SmallVector<OpOperand *> pending{&choice}, inputs;
  while (!pending.empty()) {
    OpOperand *use = pending.pop_back_val();
    Operation *op = use->get().getDefiningOp();
    if (!elementOf(use->get()).isFloat() || matchPattern(use->get(), m_Constant()))
      continue;
    if (op && op->hasOneUse() && op->getBlock() == select->getBlock() &&
        (isElementwise(op) || isa<ConstrainOp>(op)) && !isa<arith::SelectOp>(op)) {
      formula.push_back(op);
      llvm::append_range(pending, llvm::make_pointer_range(op->getOpOperands()));
    } else {
      inputs.push_back(use);
    }
  }
  if (llvm::none_of(formula, llvm::IsaPred<math::LogOp, math::Log1pOp>))
    return;

  // The condition may have been computed after the formula.
  for (Operation *op : llvm::reverse(formula))
    op->moveBefore(select);
  bool ifTrue = &choice == &select.getTrueValueMutable();
  for (OpOperand *use : inputs) {
    TensorBuilder b(use->getOwner());
    Value input = use->get(), stopped = b.apply<StopGradientOp>(input);
    use->set(b.select(select.getCondition(), ifTrue ? input : stopped, ifTrue ? stopped : input));
  }
}

void maskPiecewiseLogarithms(func::FuncOp function) {
  SmallVector<arith::SelectOp> selects;
  function.walk([&](arith::SelectOp select) { selects.push_back(select); });
  for (arith::SelectOp select : selects) {
    maskFormula(select, select.getTrueValueMutable());
    maskFormula(select, select.getFalseValueMutable());
  }
}

} // namespace mw::stablehlo
