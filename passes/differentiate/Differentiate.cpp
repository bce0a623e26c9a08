// Replaces each mw.gradient by its backward pass.

#include "ir/Phase.h"
#include "ir/Program.h"
#include "passes/DeadCode.h"
#include "passes/Passes.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/differentiate/BackwardPass.h"

namespace mw {

#define GEN_PASS_DEF_DIFFERENTIATE
#include "passes/Passes.h.inc"

/// `gradient`, constrained as the argument or the constraint that `input` is, or is a cast of.
static Value layOutLike(TensorBuilder &b, Value gradient, Value input) {
  while (isa_and_present<arith::ExtFOp, arith::TruncFOp>(input.getDefiningOp()))
    input = input.getDefiningOp()->getOperand(0);
  AxesAttr axes;
  ShardingAttr sharding;
  if (auto constraint = input.getDefiningOp<ConstrainOp>()) {
    axes = constraint.getAxesAttr();
    sharding = constraint.getShardingAttr();
  } else if (auto argument = dyn_cast<BlockArgument>(input)) {
    if (auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())) {
      axes = function.getArgAttrOfType<AxesAttr>(argument.getArgNumber(), kAxesAttr);
      sharding = function.getArgAttrOfType<ShardingAttr>(argument.getArgNumber(), kShardingAttr);
    }
  }
  if (!axes && !sharding)
    return gradient;
  return ConstrainOp::create(b, gradient.getType(), gradient, axes, sharding);
}

static LogicalResult differentiate(GradientOp op, Recomputation recomputation) {
  Kept kept = keepForBackward(op, recomputation);
  auto ops = llvm::to_vector(
      llvm::make_pointer_range(llvm::make_range(op->getBlock()->begin(), op->getIterator())));
  ActivityAnalysis activity(ops, op.getInputs());

  TensorBuilder b(op);
  Tape tape(b, op->getBlock(), &kept);
  BackwardPass backwardPass(b, activity, tape);
  backwardPass.add(op.getOutput(), [&] { return b.constantLike(op.getOutput(), 1); });
  if (failed(backwardPass.run(ops)))
    return failure();

  for (auto [input, result] : llvm::zip(op.getInputs(), op.getGradients())) {
    b.setLoc(inPhase(input.getLoc(), Phase::Gradient));
    // To add it to those of other micro-batches is still to make the gradient.
    for (Operation *user : result.getUsers())
      if (isa<arith::AddFOp>(user))
        user->setLoc(b.getLoc());
    result.replaceAllUsesWith(layOutLike(b, backwardPass.cotangent(input), input));
  }
  op.erase();
  return success();
}

namespace {

struct Differentiate : impl::DifferentiateBase<Differentiate> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    const auto *level = llvm::find(kRecomputations, remat);
    if (level == kRecomputations.end()) {
      function.emitError() << "'" << remat << "' is not a kind of recomputation";
      return signalPassFailure();
    }
    SmallVector<GradientOp> gradients;
    function.walk([&](GradientOp op) { gradients.push_back(op); });
    if (gradients.empty())
      return;

    int32_t attentions = 0;
    function.walk([&](AttentionOp op) {
      op->setAttr(kOriginAttr, Builder(op).getI32IntegerAttr(attentions++));
    });
    for (GradientOp op : gradients)
      if (failed(differentiate(op, static_cast<Recomputation>(level - kRecomputations.begin()))))
        return signalPassFailure();
    eraseDeadValues(function);
  }
};

} // namespace
} // namespace mw
