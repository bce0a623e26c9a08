#include "passes/experts/DispatchPlan.h"

#include "passes/reshard/ShardedType.h"
#include "sharding/AxisSets.h"

namespace mw {

/// A bucket holds this much more than its share of a balanced routing, and a few rows besides.
constexpr double kCapacityFactor = 1.25;
constexpr int64_t kSpareRows = 8;

DispatchPlan::DispatchPlan(ExpertForm form, const Problem &problem, const Machine &machine,
                           int64_t fewRows)
    : form(form) {
  const ExpertSharding &experts = problem.experts;
  (form == ExpertForm::Gather ? gathered : exchanged) = experts.exchangedAxes();
  summed = subtract(axesOf(experts.splits), exchanged);
  rows = capacity = problem.rows * groupSize(gathered);
  peers = groupSize(exchanged);

  double balanced =
      static_cast<double>(rows * experts.localCount()) / static_cast<double>(experts.count);
  if (peers * rows > fewRows) {
    usualRounds = peers > 1 && machine.hasOwnLinks() ? 2 : 1;
    capacity =
        ceilDiv(std::min<int64_t>(std::llround(kCapacityFactor * balanced) + kSpareRows, rows),
                usualRounds);
  }
  occupancy = balanced / static_cast<double>(usualRounds * capacity);
}

double DispatchPlan::seconds(const Problem &problem, const Machine &machine,
                             const Mesh &mesh) const {
  auto transfer = [&](CollectiveKind kind, const std::vector<Axis> &axes, int64_t bytes) {
    Layout whole = replicatedLayout(bytes);
    return axes.empty() ? 0 : machine.seconds(mesh, {kind, axes, whole, whole}, DType::I8);
  };
  // Of two rounds, one's transfers are hidden.
  double sending =
      transfer(CollectiveKind::AllGather, gathered, groupSize(gathered) * problem.heldBytes) +
      transfer(CollectiveKind::AllToAll, exchanged, peers * capacity * problem.rowBytes);
  Work adding{Work::Kind::Map, DType::F32, 0, static_cast<double>(rows * problem.rowBytes) / 2};
  return sending + machine.duration(adding, mesh.deviceCount()).seconds;
}

} // namespace mw
