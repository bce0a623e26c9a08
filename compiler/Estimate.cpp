#include "compiler/Estimate.h"

#include "compiler/ModelFlops.h"
#include "compiler/Totals.h"
#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/Passes.h"
#include "passes/schedule/Work.h"

namespace mw {
namespace {

void addTo(Report::Estimate &total, const Report::Estimate &part, double times) {
  for (double Report::Estimate::*kind :
       {&Report::Estimate::compute, &Report::Estimate::memory, &Report::Estimate::exposed,
        &Report::Estimate::bubble, &Report::Estimate::communication})
    total.*kind += times * part.*kind;
}

struct Timeline {
  const LaunchFlops &flops;
  const Machine &machine;
  const Mesh &mesh;
  /// How often the loop over a stage's layers runs.
  int64_t layers = 1;
  Report::Estimate spent{};
  double linksFree = 0;
  DenseMap<Value, double> arrivals{0};
  /// The collectives that will be launched together with the next, and their time.
  std::vector<Value> group;
  double groupSeconds = 0;

  Report::Estimate run(Block &block) {
    for (Operation &op : block)
      take(op);
    return spent;
  }

  void take(Operation &op) {
    llvm::TypeSwitch<Operation *>(&op)
        .Case<KernelOpInterface, CopyOp, StartOp, WaitOp, StageLoopOp, DataFlowOpInterface>(
            [&](auto each) { take(each); });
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
    addTo(spent, once, static_cast<double>(op.getExpectedRuns()));
  }

  void take(StageLoopOp op);
};

/// One op in the body of the loop over ticks.
struct TickOp {
  Operation *op;
  /// Of a loop: the indices that decide whether it runs, and how often its layers do.
  std::optional<StageLoop> turn, layers;
  Report::Estimate fixed, forLayer;
};

/// Follows all stages through all ticks, each with a clock of its own. Gives the busiest one's
/// times.
Report::Estimate simulateTicks(const PipelineSchedule &pipeline, ArrayRef<TickOp> ops) {
  std::vector<Report::Estimate> stages(pipeline.stages);
  auto latest = [&] { return std::ranges::max(stages, {}, &Report::Estimate::seconds).seconds(); };
  DenseMap<Value, std::pair<double, double>> inFlight;
  for (int64_t tick = 0; tick < pipeline.ticks(); ++tick) {
    for (const TickOp &each : ops) {
      auto wait = dyn_cast<WaitOp>(each.op);
      if (auto start = dyn_cast<StartOp>(each.op))
        inFlight[start] = {latest(), each.fixed.communication};
      auto [begin, seconds] = wait ? inFlight.lookup(wait.getFuture()) : std::pair(0.0, 0.0);
      for (auto [stage, spent] : llvm::enumerate(stages)) {
        auto runs = [&](const StageLoop &loop) {
          auto [first, end] = loop.indicesAt(static_cast<int64_t>(stage), tick);
          return static_cast<double>(end - first);
        };
        if (wait) {
          spent.bubble += std::max(begin - spent.seconds(), 0.0);
          spent.exposed += std::max(begin + seconds - spent.seconds(), 0.0);
        } else if (!each.turn || runs(*each.turn) > 0) {
          addTo(spent, each.fixed, 1);
          if (each.layers)
            addTo(spent, each.forLayer, runs(*each.layers));
        }
      }
    }
  }
  Report::Estimate busiest = std::ranges::max(
      stages, {}, [](const Report::Estimate &each) { return each.seconds() - each.bubble; });
  busiest.bubble += latest() - busiest.seconds();
  return busiest;
}

void Timeline::take(StageLoopOp op) {
  auto timeOf = [&](Operation &inner, int64_t layerRuns) {
    Timeline own{flops, machine, mesh, layerRuns};
    own.take(inner);
    return own.spent;
  };
  StageLoop loop = op.getLoop();
  if (loop.over != StageLoop::Over::Ticks)
    return addTo(spent, Timeline{flops, machine, mesh, layers}.run(*op.getBody()),
                 loop.over == StageLoop::Over::Layers ? static_cast<double>(layers) : 1);

  std::vector<TickOp> ops;
  for (Operation &inner : op.getBody()->without_terminator()) {
    TickOp &each = ops.emplace_back(TickOp{.op = &inner, .fixed = timeOf(inner, 0)});
    if (auto staged = dyn_cast<StageLoopOp>(inner))
      each.turn = staged.getLoop();
    if (!each.turn || each.turn->over != StageLoop::Over::MicroBatch)
      continue;
    each.layers = {loop.pipeline, StageLoop::Over::Layers, each.turn->isBackward};
    each.forLayer = timeOf(inner, 1);
    addTo(each.forLayer, each.fixed, -1);
  }
  addTo(spent, simulateTicks(loop.pipeline, ops), 1);
}

} // namespace

Report::Estimate estimateTime(func::FuncOp fused, func::FuncOp sharded, const LaunchFlops &flops,
                              const Machine &machine, DType computeType) {
  Mesh mesh = getMesh(fused);
  Report::Estimate estimate = Timeline{flops, machine, mesh}.run(fused.front());
  estimate.machine = machine.name;
  if (machine.name.empty() || estimate.seconds() == 0)
    return estimate;
  estimate.isExtrapolated = machine.extrapolatesTo(mesh.deviceCount());
  auto devices = static_cast<double>(mesh.deviceCount());
  double possible =
      estimate.seconds() * machine.peakFlops(computeType) / (machine.sharedByDevices ? devices : 1);
  estimate.utilisation = static_cast<double>(totalFlops(fused, flops)) / possible;
  estimate.mfu = countModelFlops(sharded) / devices / possible;
  return estimate;
}

} // namespace mw
