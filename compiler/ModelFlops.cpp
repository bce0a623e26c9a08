#include "compiler/ModelFlops.h"

#include "ir/Phase.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/attention/MaskAnalysis.h"

namespace mw {

/// From evenly spaced queries, and for long rows from tiles of the keys.
static double unmaskedFraction(AnyAttention op) {
  int64_t queries = op.getSize(ScoreDim::Query), keys = op.getSize(ScoreDim::Key),
          samples = std::min<int64_t>(queries, 8);
  TiledRun some{samples, 1,
                [&](int64_t sample) { return queries * (2 * sample + 1) / (2 * samples); }};
  TiledRun all{keys, ceilDiv(keys, 256), std::identity()};
  return static_cast<double>(countUnmaskedPairs(op, some, all)) /
         static_cast<double>(samples * keys);
}

static double attentionModelFlops(AnyAttention op) {
  double flops = 2 * static_cast<double>(shapeOf(op->getOperand(1)).back() +
                                         shapeOf(op->getOperand(2)).back());
  for (int64_t size : shapeOf(op->getOperand(0)).drop_back())
    flops *= static_cast<double>(size);
  return flops * static_cast<double>(op.getSize(ScoreDim::Key)) * unmaskedFraction(op);
}

static double modelFlopsOf(Operation *op) {
  if (auto attention = dyn_cast<AnyAttention>(op))
    return (isa<AttentionOp>(op) ? 1 : 2) * attentionModelFlops(attention);
  // A token's key and value update the state, and its query reads it.
  if (isa<RecurrenceOp, RecurrenceGradOp>(op))
    return (isa<RecurrenceOp>(op) ? 4 : 8) *
           static_cast<double>(typeOf(op->getOperand(2)).getNumElements()) *
           static_cast<double>(shapeOf(op->getOperand(1)).back());
  std::optional<FactorRule> rule = isa<Contraction>(op) ? getFactorRule(op) : std::nullopt;
  if (!rule)
    return 0;
  double flops = 2;
  for (const Factor &factor : rule->factors)
    flops *= static_cast<double>(factor.size);
  auto grouped = dyn_cast<GroupedMatmulOp>(op);
  return grouped ? flops / static_cast<double>(shapeOf(grouped.getGrouped()).front()) : flops;
}

static double modelFlopsIn(Block &block) {
  double total = 0;
  for (Operation &op : block) {
    if (phaseOf(&op) == Phase::Recomputed)
      continue;
    total += modelFlopsOf(&op);
    if (auto flow = dyn_cast<DataFlowOpInterface>(op)) {
      double once = 0;
      for (Region &region : op.getRegions())
        once = std::max(once, modelFlopsIn(region.front()));
      total += once * static_cast<double>(flow.getExpectedRuns());
    }
  }
  return total;
}

double countModelFlops(func::FuncOp program) { return modelFlopsIn(program.front()); }

} // namespace mw
