// Rewrites the program in the fewest kinds of op.

#include "ir/TensorBuilder.h"
#include "passes/DeadCode.h"
#include "passes/Passes.h"
#include "passes/normalise/Concatenate.h"
#include "passes/normalise/ExpandClauses.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

namespace mw {

#define GEN_PASS_DEF_NORMALISE
#include "passes/Passes.h.inc"

/// As reductions, the softmax's dimension can be cut across devices.
static Value expand(TensorBuilder &b, SoftmaxOp op) {
  int64_t dim = op.getDimAttr().getInt();
  Value x = b.convert(op.getInput(), getAccumulatorType(elementOf(op)));
  auto across = [&](Reduction reduction, Value value) {
    return b.expand(b.reduce(reduction, value, dim), shapeOf(x), dim);
  };
  Value weights = b.apply<math::ExpOp>(b.sub(x, across(Reduction::Max, x)));
  return b.convert(b.div(weights, across(Reduction::Sum, weights)), elementOf(op));
}

static Value expand(TensorBuilder &b, ConcatOp op) {
  return concatenate(b, op.getInputs(), op.getDim());
}

/// Kernels accumulate along the last dimension.
static Value expand(TensorBuilder &b, CumsumOp op) {
  size_t last = rankOf(op) - 1;
  auto swap = llvm::to_vector(llvm::seq(typeOf(op).getRank()));
  std::swap(swap[op.getDim()], swap[last]);
  return b.transpose(CumsumOp::create(b, b.transpose(op.getInput(), swap), last), swap);
}

static void expandOp(Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case<SoftmaxOp, ConcatOp, CumsumOp>([](auto each) {
        TensorBuilder b(each);
        each.replaceAllUsesWith(expand(b, each));
        each.erase();
      })
      .Case([](AttentionOp attention) {
        if (!attention.isNormal())
          expandClauses(attention);
      });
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
    auto forEachOp = [&](void (*rewrite)(Operation *)) {
      SmallVector<Operation *> ops;
      function.walk([&](Operation *op) { ops.push_back(op); });
      llvm::for_each(ops, rewrite);
    };
    forEachOp(expandOp);
    eraseDeadOps(function);

    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, function);
    forEachOp(unshare);
  }
};

} // namespace
} // namespace mw
