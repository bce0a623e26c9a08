// Rewrites einsum, softmax, einsum to mw.attention. The steps are in recognise/:
//
// - ScalarGraph says what one element of a tensor is, as scalar code, whatever its layout.
// - Match finds the two einsums and the softmax in that code, and gives each dimension its role.
// - Masking decides which keys may be left out, and what becomes of a row that has none left.
// - Rewrite builds the op.
#include "passes/Passes.h"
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
  rewriteAttention(*match, masking, graph);
  return true;
}

namespace {

struct RecogniseAttention : impl::RecogniseAttentionBase<RecogniseAttention> {
  void runOnOperation() override {
    SmallVector<Operation *> softmaxes;
    bool differentiated = false;
    getOperation().walk([&](Operation *op) {
      if (isSoftmax(op))
        softmaxes.push_back(op);
      differentiated |= isa<GradientOp>(op);
    });
    int64_t rewritten = 0, missed = 0;
    for (Operation *softmax : softmaxes) {
      if (std::string obstacle; recogniseAround(softmax, differentiated, obstacle)) {
        ++rewritten;
      } else if (!obstacle.empty()) {
        emitRemark(softmax->getLoc(), "this softmax is not run as attention: ") << obstacle;
        ++missed;
      }
    }
    for (auto [name, count] :
         {std::pair(kAttentionsRewrittenAttr, rewritten), {kAttentionsMissedAttr, missed}})
      if (count > 0)
        getOperation()->setAttr(name, Builder(&getContext()).getI64IntegerAttr(count));
    if (rewritten == 0)
      return markAllAnalysesPreserved();
    getOperation()->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isOpTriviallyDead(op))
        op->erase();
    });
  }
};

} // namespace
} // namespace mw
