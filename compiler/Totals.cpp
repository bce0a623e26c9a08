#include "compiler/Totals.h"

#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/schedule/Work.h"
#include "sharding/Arrangement.h"

namespace mw {

static double expectedRuns(DataFlowOpInterface op, PipelineEnd end) {
  auto staged = dyn_cast<StageLoopOp>(*op);
  return staged ? staged.getLoop().meanRuns(stageAt(end, staged.getLoop().pipeline.stages))
                : static_cast<double>(op.getExpectedRuns());
}

/// Adds up a cost of each op over all iterations. Of a branch's regions, the dearer one counts.
static long double sumOverRuns(Block &block, function_ref<double(Operation *)> costOf,
                               PipelineEnd end) {
  long double total = 0;
  for (Operation &op : block) {
    total += costOf(&op);
    if (auto flow = dyn_cast<DataFlowOpInterface>(op)) {
      long double once = 0;
      for (Region &region : op.getRegions())
        once = std::max(once, sumOverRuns(region.front(), costOf, end));
      total += once * expectedRuns(flow, end);
    }
  }
  return total;
}

static int64_t totalOf(func::FuncOp fused, function_ref<double(Operation *)> costOf,
                       int64_t most = INT64_MAX / 2) {
  long double busiest = 0;
  for (PipelineEnd end :
       ArrayRef(kPipelineEnds).take_front(getMesh(fused).find(kStageAxis) ? 2 : 1))
    busiest = std::max(busiest, sumOverRuns(fused.front(), costOf, end));
  return std::llround(std::min<long double>(busiest, most));
}

int64_t totalFlops(func::FuncOp fused, const LaunchFlops &flops) {
  return totalOf(fused, [&](Operation *op) { return flops.lookup(op); }, INT64_MAX);
}

/// The bytes that `op` moves in kernels that multiply no matrices, and in copies.
static double pointwiseBytes(Operation *op) {
  double total = 0;
  if (auto group = dyn_cast<KernelGroupOp>(op))
    for (KernelOpInterface kernel : group.getKernels())
      total += pointwiseBytes(kernel);
  else if (auto kernel = dyn_cast<KernelOpInterface>(op); kernel && !isLong(op))
    total = bytesTouched(kernel);
  else if (auto copy = dyn_cast<CopyOp>(op))
    total = 2 * static_cast<double>(bytesOf(copy));
  return total;
}

/// The bytes that a GPU moves to arrange a collective's operand or result as NCCL needs it.
static double arrangedBytes(Operation *op, const Mesh &mesh) {
  auto start = dyn_cast<StartOp>(op);
  if (!start)
    return 0;
  Collective collective = start.getCollective(mesh);
  int64_t elements = 0;
  for (const auto &each : {sourceArrangement(collective), targetArrangement(collective)})
    if (each && !each->isIdentity())
      elements += each->outer * each->length * each->inner;
  return 2 * static_cast<double>(elements * byteWidth(getDType(start.getInput().getType())));
}

void predictTraffic(func::FuncOp fused, const KernelTable &kernels, Report &report) {
  Mesh mesh = getMesh(fused);
  int64_t arranged = 0;
  if (report.target == "cuda")
    arranged = totalOf(fused, [&](Operation *op) { return arrangedBytes(op, mesh); });

  auto pointwise = [&](Operation *op) {
    int64_t inStages = isa<KernelOpInterface>(op) ? kernels.planOf(op).pointwiseBytes : 0;
    return pointwiseBytes(op) + static_cast<double>(inStages);
  };
  auto all = [&](Operation *op) {
    auto kernel = dyn_cast<KernelOpInterface>(op);
    return kernel ? bytesTouched(kernel) + static_cast<double>(kernels.planOf(op).workspaceTraffic)
                  : pointwiseBytes(op);
  };
  report.pointwiseTrafficBytes = arranged + totalOf(fused, pointwise);
  report.memoryTrafficBytes = arranged + totalOf(fused, all);
}

} // namespace mw
