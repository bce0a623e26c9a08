// Replaces each mw.gradient by its backward pass.

#include "ir/DeadCode.h"
#include "ir/Phase.h"
#include "ir/Program.h"
#include "passes/Passes.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/differentiate/BackwardPass.h"
#include "passes/experts/ExpertSharding.h"
#include "passes/normalise/Decompose.h"

namespace mw {

#define GEN_PASS_DEF_DIFFERENTIATE
#include "passes/Passes.h.inc"

/// `gradient`, constrained as the argument or the constraint that `input` is, or is a cast of.
static Value shardLike(TensorBuilder &b, Value gradient, Value input) {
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
  RematPlan plan{recomputation};
  planForward(op, op.getInputs(), plan);
  SmallVector<Operation *> ops = opsBefore(op);
  ActivityAnalysis activity(ops, op.getInputs(), op.getInputs());

  TensorBuilder b(op);
  Residuals residuals(b, op->getBlock(), &plan);
  BackwardPass backwardPass(b, activity, residuals);

  backwardPass.add(op.getOutput(), [&] { return b.constantLike(op.getOutput(), 1); });
  if (failed(backwardPass.run(ops)))
    return failure();

  for (auto [input, result] : llvm::zip(op.getInputs(), op.getGradients())) {
    b.setOrigin(input.getLoc(), Phase::Gradient);
    // To add it to those of other micro-batches is still to make the gradient.
    for (Operation *user : result.getUsers()) {
      if (isa<arith::AddFOp>(user)) {
        user->setLoc(input.getLoc());
        moveToPhase(user, Phase::Gradient);
      }
    }
    result.replaceAllUsesWith(shardLike(b, backwardPass.cotangent(input), input));
  }
  op.erase();
  return success();
}

namespace {

struct Differentiate : impl::DifferentiateBase<Differentiate> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    std::optional<Recomputation> policy = parseRecomputation(remat);
    if (!policy) {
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
    if (failed(markShardedGroups(function)))
      return signalPassFailure();
    for (GradientOp op : gradients)
      if (failed(differentiate(op, *policy)))
        return signalPassFailure();
    function.walk([](GroupedMatmulOp op) { op->removeAttr(kShardedGroupsAttr); });
    eraseGradientDirectives(function);
    decompose(function);
    eraseDeadValues(function);
  }
};

} // namespace
} // namespace mw
