#include "runtime/Trace.h"

#include "support/Spelling.h"

#include <nlohmann/json.hpp>

#include <chrono>
#include <map>
#include <utility>

namespace mw {

/// Counts from the start of the year, since a double is too coarse for microseconds since the
/// epoch.
double traceTime() {
  auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::micro>(now % std::chrono::years(1)).count();
}

std::string printTraceEvents(const Executable &executable, int64_t device,
                             std::span<const TraceEvent> events) {
  using nlohmann::json;
  std::string text;
  auto add = [&](json event) {
    event["pid"] = device + 1;
    event["tid"] = device + 1;
    text += ",\n" + event.dump(-1, ' ', false, json::error_handler_t::replace);
  };
  auto addSpan = [&](const TraceEvent &event, const char *category, const std::string &name,
                     const json &details) {
    add({{"ph", "X"},
         {"cat", category},
         {"name", name},
         {"ts", event.begin},
         {"dur", event.end - event.begin},
         {"args", details}});
  };
  auto addEdge = [&](const char *phase, size_t number, double time) {
    const Transfer &transfer = executable.transfers[number];
    add({{"ph", phase},
         {"cat", "collective"},
         {"name", toString(transfer.collective.kind)},
         {"id2", {{"local", std::to_string(number)}}},
         {"ts", time},
         {"args", {{"location", transfer.location}, {"cause", transfer.cause}}}});
  };

  add({{"ph", "M"},
       {"name", "process_name"},
       {"args", {{"name", "device " + std::to_string(device)}}}});
  // A stage's work on a micro-batch lies between two events of its loop.
  std::optional<double> taskBegin;
  std::map<const Step *, int64_t> nextTicks;
  auto addTask = [&](const TraceEvent &last, const step::StageLoop &staged) {
    const auto &[pipeline, over, isBackward] = staged.loop;
    std::optional<PipelineSchedule::Task> task;
    for (int64_t &tick = nextTicks[last.step]; !task; tick = (tick + 1) % pipeline.ticks())
      task = pipeline.taskAt(executable.mesh.coordinate(device, staged.axis), tick, isBackward);
    addSpan({last.step, *std::exchange(taskBegin, std::nullopt), last.end}, "stage",
            (isBackward ? "backward " : "forward ") + std::to_string(task->microBatch),
            {{"round", task->round}});
  };

  for (const TraceEvent &event : events) {
    if (const auto *launch = std::get_if<step::Launch>(event.step)) {
      addSpan(event, "kernel", launch->location,
              {{"kernel", executable.kernels[launch->kernel].stages.back().symbol}});
    } else if (const auto *start = std::get_if<step::Start>(event.step)) {
      addEdge("b", start->transfer, event.begin);
    } else if (const auto *wait = std::get_if<step::Wait>(event.step)) {
      addSpan(event, "wait",
              "wait for " + executable.transfers[wait->transfer].describe(executable.mesh),
              json::object());
      addEdge("e", wait->transfer, event.end);
    } else if (const auto *copy = std::get_if<step::Copy>(event.step)) {
      addSpan(event, "copy", "copy", {{"bytes", copy->bytes}});
    } else if (const auto *staged = std::get_if<step::StageLoop>(event.step)) {
      if (taskBegin)
        addTask(event, *staged);
      else
        taskBegin = event.end;
    }
  }
  return text;
}

std::string printTrace(std::span<const std::string> parts) {
  return R"({"traceEvents": [)" + join(parts, "").substr(1) + "\n]}\n";
}

} // namespace mw
