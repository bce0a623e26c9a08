#include "passes/normalise/Decompose.h"

#include "ir/TensorBuilder.h"

namespace mw {

bool asksForGradient(func::FuncOp function) {
  return function.walk([](GradientOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

void decompose(func::FuncOp function) {
  bool keepsDerivatives = asksForGradient(function);
  function.walk([&](DecomposableOpInterface op) {
    if (keepsDerivatives && isa<DifferentiableOpInterface>(*op))
      return;
    TensorBuilder b(op);
    if (Value simpler = op.decompose(b)) {
      op->getResult(0).replaceAllUsesWith(simpler);
      op.erase();
    }
  });
}

void eraseGradientDirectives(func::FuncOp function) {
  if (asksForGradient(function))
    return;
  IRRewriter rewriter(function);
  function.walk([&](Operation *op) {
    if (isa<StopGradientOp, CustomGradientOp>(op)) {
      rewriter.replaceOp(op, op->getOperands().take_front(op->getNumResults()));
    } else if (auto remat = dyn_cast<RematOp>(op)) {
      Operation *yield = remat.getBody()->getTerminator();
      rewriter.inlineBlockBefore(remat.getBody(), remat);
      rewriter.replaceOp(remat, yield->getOperands());
      rewriter.eraseOp(yield);
    }
  });
}

} // namespace mw
