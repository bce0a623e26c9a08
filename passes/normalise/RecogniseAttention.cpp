// Rewrites einsum, softmax, einsum to mw.attention. The steps are in recognise/:
//
// - ScalarGraph says what one element of a tensor is, as scalar code, whatever its layout.
// - Match finds the two einsums and the softmax in that code, and gives each dimension its role.
// - Masking decides which keys may be left out, and what becomes of a row that has none left.
// - Rewrite builds the op.
// - Backward does all that for attention that comes with its backward pass.
#include "ir/DeadCode.h"
#include "ir/Program.h"
#include "passes/Passes.h"
#include "passes/normalise/Decompose.h"
#include "passes/normalise/recognise/Backward.h"
#include "passes/normalise/recognise/Rewrite.h"

#include "mlir/IR/Iterators.h"

namespace mw {

#define GEN_PASS_DEF_RECOGNISEATTENTION
#include "passes/Passes.h.inc"

using namespace recognise;

static bool recogniseAround(Operation *softmax, bool differentiated, std::string &obstacle) {
  ScalarGraph graph(softmax->getLoc());
  FailureOr<Match> match = matchAttention(softmax, graph, obstacle);
  if (failed(match))
    return false;
  Masking masking = planMasking(*match, graph, differentiated);
  if (match->sink.tensor || (match->zeroesEmptyRows && masking.emptyRows == EmptyRows::NotANumber))
    masking.emptyRows = EmptyRows::Impossible; // The op's own 0 is then right.
  match->output.tensor.replaceAllUsesWith(buildAttention(*match, masking, graph));
  return true;
}

namespace {

struct RecogniseAttention : impl::RecogniseAttentionBase<RecogniseAttention> {
  SmallVector<Operation *> findSoftmaxes() {
    SmallVector<Operation *> softmaxes;
    getOperation().walk([&](Operation *op) {
      if (isSoftmax(op))
        softmaxes.push_back(op);
    });
    return softmaxes;
  }

  void recomputeStacks() {
    bool hasChanged = false;
    for (Operation *softmax : findSoftmaxes())
      if (std::optional<ScoreRegion> region =
              isa<ScanOp>(softmax->getParentOp()) ? ScoreRegion::around(softmax) : std::nullopt)
        hasChanged |= !region->einsumUses.empty() && recomputeStackedScores(*region);
    if (hasChanged)
      eraseDeadValues(getOperation());
  }

  void runOnOperation() override {
    // The compiler's own backward pass has no derivative, so a program that asks for one keeps the
    // framework's.
    bool differentiated = asksForGradient(getOperation());
    if (!differentiated)
      recomputeStacks();
    int64_t rewritten = 0, missed = 0;
    int32_t backwardPasses = 0;
    for (Operation *softmax : findSoftmaxes()) {
      std::string obstacle, ofBackwardPass;
      if (recogniseAround(softmax, differentiated, obstacle)) {
        ++rewritten;
        continue;
      }
      std::optional<ScoreRegion> region =
          obstacle.empty() ? std::nullopt : ScoreRegion::around(softmax);
      Rewritten done =
          region && !differentiated
              ? rewriteDifferentiated(*region, backwardPasses, rewritten > 0, ofBackwardPass)
              : Rewritten::Nothing;
      backwardPasses += done != Rewritten::Nothing ? 1 : 0;
      rewritten += done == Rewritten::BothPasses ? 1 : 0;
      if (done != Rewritten::Nothing || obstacle.empty())
        continue;
      obstacle = ofBackwardPass.empty() ? obstacle : ofBackwardPass;
      emitRemark(softmax->getLoc(), "this softmax is not run as attention: ") << obstacle;
      ++missed;
      if (region && region->isQuadratic() && !getOperation()->hasAttr(kQuadraticAttr))
        getOperation()->setAttr(
            kQuadraticAttr,
            StringAttr::get(&getContext(), formatLocation(softmax->getLoc()) + ": " + obstacle));
    }
    for (auto [name, count] :
         {std::pair(kAttentionsRewrittenAttr, rewritten), {kAttentionsMissedAttr, missed}})
      if (count > 0)
        getOperation()->setAttr(name, Builder(&getContext()).getI64IntegerAttr(count));
    if (rewritten == 0 && backwardPasses == 0)
      return;
    getOperation()->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isOpTriviallyDead(op))
        op->erase();
    });
  }
};

} // namespace
} // namespace mw
