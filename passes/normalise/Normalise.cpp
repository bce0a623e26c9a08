// Rewrites the program in the fewest kinds of op.

#include "ir/CountedLoop.h"
#include "ir/DeadCode.h"
#include "ir/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/normalise/Decompose.h"
#include "passes/normalise/ExpandClauses.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace mw {

#define GEN_PASS_DEF_NORMALISE
#include "passes/Passes.h.inc"

/// The scan has the same carries. Those that only served to count are dead afterwards.
static void raiseToScan(WhileOp loop) {
  std::optional<CountedLoop> counted = matchCountedLoop(loop);
  if (!counted)
    return;
  TensorBuilder b(loop);
  auto scan = ScanOp::create(b, counted->tripCount, loop.getInits(), ValueRange(), TypeRange());
  scan.getRegion().takeBody(loop.getRegion());
  loop.replaceAllUsesWith(scan);
  loop.erase();
}

/// Gives each use of a generated tensor, or of a scalar that is spread out, a copy of its own, just
/// before it.
static void unshare(Operation *op) {
  if (!isGenerated(op) && !(isa<BroadcastOp>(op) && rankOf(op->getOperand(0)) == 0))
    return;
  for (OpOperand &use : llvm::make_early_inc_range(op->getUses()))
    use.set(OpBuilder(use.getOwner()).clone(*op)->getResult(0));
  op->erase();
}

namespace {

struct Normalise : impl::NormaliseBase<Normalise> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    function.walk(raiseToScan);
    function.walk([](AttentionOp attention) {
      if (!attention.isNormal())
        expandClauses(attention);
    });
    decompose(function);
    eraseGradientDirectives(function);
    eraseDeadValues(function);

    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, function);
    SmallVector<Operation *> ops;
    function.walk([&](Operation *op) { ops.push_back(op); });
    llvm::for_each(ops, unshare);
  }
};

} // namespace
} // namespace mw
