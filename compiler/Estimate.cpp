#include "compiler/Estimate.h"

#include "compiler/Totals.h"
#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/Passes.h"
#include "passes/schedule/Work.h"

namespace mw {
namespace {

struct Timeline {
  const LaunchFlops &flops;
  const Machine &machine;
  const Mesh &mesh;
  Report::Estimate spent{};
  double linksFree = 0;
  DenseMap<Value, double> arrivals{0};
  /// The collectives that will be launched together with the next, and their time.
  std::vector<Value> group;
  double groupSeconds = 0;

  Report::Estimate run(Block &block) {
    for (Operation &op : block)
      llvm::TypeSwitch<Operation *>(&op)
          .Case<KernelOpInterface, CopyOp, StartOp, WaitOp, DataFlowOpInterface>(
              [&](auto each) { take(each); });
    return spent;
  }

  void take(const Work &work) {
    auto [seconds, inMemory] = machine.duration(work, mesh.deviceCount());
    spent.compute += seconds - inMemory;
    spent.memory += inMemory;
  }

  void take(KernelOpInterface op) { take(workOf(op, flops.lookup(op))); }

  void take(CopyOp op) {
    take(Work{Work::Kind::Map, DType::F32, 0, 2 * static_cast<double>(bytesOf(op))});
  }

  void take(StartOp op) {
    Collective collective = op.getCollective(mesh);
    double seconds = machine.seconds(mesh, collective, getDType(op.getInput().getType()));
    bool waitsForNext = op->hasAttr(kGroupsWithNextAttr);
    if (waitsForNext)
      seconds = std::max(seconds - machine.latency(mesh, collective), 0.0);
    spent.communication += seconds;
    // Where the cores themselves copy, nothing hides it.
    if (machine.sharedByDevices) {
      spent.exposed += seconds;
      return;
    }
    group.push_back(op);
    groupSeconds += seconds;
    if (waitsForNext)
      return;
    linksFree = std::max(linksFree, spent.seconds()) + std::exchange(groupSeconds, 0);
    for (Value future : std::exchange(group, {}))
      arrivals[future] = linksFree;
  }

  void take(WaitOp op) {
    spent.exposed += std::max(arrivals.lookup(op.getFuture()) - spent.seconds(), 0.0);
  }

  /// Of a branch's regions, the slower one counts.
  void take(DataFlowOpInterface op) {
    Report::Estimate once{};
    for (Region &region : op->getRegions())
      if (Report::Estimate each = Timeline{flops, machine, mesh}.run(region.front());
          each.seconds() > once.seconds())
        once = each;
    auto runs = static_cast<double>(op.getExpectedRuns());
    spent.compute += runs * once.compute;
    spent.memory += runs * once.memory;
    spent.exposed += runs * once.exposed;
    spent.communication += runs * once.communication;
  }
};

} // namespace

Report::Estimate estimateTime(func::FuncOp fused, const LaunchFlops &flops, const Machine &machine,
                              DType computeType) {
  Mesh mesh = getMesh(fused);
  Report::Estimate estimate = Timeline{flops, machine, mesh}.run(fused.front());
  estimate.machine = machine.name;
  double rate = machine.peakFlops(computeType) /
                static_cast<double>(machine.sharedByDevices ? mesh.deviceCount() : 1);
  if (estimate.seconds() > 0)
    estimate.utilisation =
        static_cast<double>(totalFlops(fused, flops)) / rate / estimate.seconds();
  return estimate;
}

} // namespace mw
