#include "compiler/report/Report.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace mw {

void Report::tally(const Executable &executable, std::span<const int64_t> transferCounts) {
  collectives.clear();
  sentBytes = 0;
  std::map<std::tuple<std::string, std::vector<std::string>, std::string, std::string>, size_t>
      places;
  for (size_t index = 0; index < executable.transfers.size(); ++index) {
    const Transfer &transfer = executable.transfers[index];
    const Collective &collective = transfer.collective;
    int64_t count = transferCounts[index];
    if (count == 0)
      continue;
    Traffic traffic{
        std::string(toString(collective.kind)), {}, 0, 0, transfer.location, transfer.cause};
    for (Axis axis : collective.axes)
      traffic.axes.push_back(mesh.name(axis));

    auto [place, isNew] = places.try_emplace(
        {traffic.kind, traffic.axes, traffic.location, traffic.cause}, collectives.size());
    Traffic &entry = isNew ? collectives.emplace_back(traffic) : collectives[place->second];
    int64_t bytes = count * mw::sentBytes(mesh, collective, transfer.dtype);
    entry.count += count;
    entry.sentBytes += bytes;
    sentBytes += bytes;
  }
}

void Report::record(const Executable &executable, const RunRecord &run) {
  memory.activations += run.peakBytes - peakBytes;
  peakBytes = run.peakBytes;
  seconds.push_back(run.seconds);
  if (runsOnXla())
    return;
  tally(executable, run.transferCounts);
  sentBytes = run.sentBytes;
  flops = run.flops;
  launches = run.launches;
  simulated = run.simulated;
}

static void countTransfers(const Schedule &schedule, double times, PipelineEnd end,
                           std::vector<int64_t> &counts) {
  for (const Step &each : schedule) {
    if (const auto *start = std::get_if<step::Start>(&each))
      counts[start->transfer] += std::llround(times);
    for (const Schedule *body : bodiesOf(each))
      countTransfers(*body, times * expectedRuns(each, end), end, counts);
  }
}

std::vector<int64_t> countTransfers(const Executable &executable) {
  std::vector<int64_t> first(executable.transfers.size()), last = first;
  countTransfers(executable.schedule, 1, PipelineEnd::First, first);
  countTransfers(executable.schedule, 1, PipelineEnd::Last, last);
  int64_t excess = 0;
  for (size_t index = 0; const Transfer &transfer : executable.transfers) {
    if (last[index] != first[index])
      excess += (last[index] - first[index]) *
                sentBytes(executable.mesh, transfer.collective, transfer.dtype);
    ++index;
  }
  return excess > 0 ? last : first;
}

} // namespace mw
