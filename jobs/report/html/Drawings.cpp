#include "jobs/report/html/Drawings.h"

#include "sharding/Tile.h"
#include "support/Quantity.h"

#include <algorithm>

namespace mw::html {
namespace {

struct Box {
  double x, y, width, height;
};

Markup canvas(double width, double height, const Markup &content) {
  return Markup::tag(
      "svg",
      {{"viewBox", Markup("0 0 ") + width + " " + height}, {"width", width}, {"role", "img"}},
      content);
}

Markup rectangle(Box box, const Markup &fill, const Markup &tooltip) {
  return Markup::tag("rect",
                     {{"x", box.x},
                      {"y", box.y},
                      {"width", box.width},
                      {"height", box.height},
                      {"style", "fill:" + fill}},
                     element("title", tooltip));
}

Markup label(double x, double y, const Markup &text, const char *anchor = "middle") {
  return Markup::tag("text", {{"x", x}, {"y", y}, {"text-anchor", anchor}}, text);
}

double ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

double workOf(const std::vector<Illustrations::Ring::Visit> &visits) {
  double total = 0;
  for (const auto &visit : visits)
    total += visit.fraction;
  return total;
}

double mostWork(const Illustrations::Ring &ring) {
  return std::max(workOf(std::ranges::max(ring.visits, {}, workOf)), 1e-9);
}

} // namespace

Markup drawMemory(const Report &report) {
  constexpr double kWidth = 760, kHeight = 200, kTop = 22;
  const std::vector<Illustrations::Moment> &moments = report.illustrations.memory;
  auto heightOf = [&](int64_t bytes) { return kHeight * ratio(bytes, report.peakBytes); };
  Markup drawn;
  double floor = kTop + kHeight, lastLabel = floor + 20;
  auto addLabel = [&](double y, const std::string &text) {
    lastLabel = std::min(y, lastLabel - 15);
    drawn += label(kWidth + 8, lastLabel, text, "start");
  };
  for (auto [kind, bytes] : {std::pair("weights", report.memory.weights),
                             {"optimizer", report.memory.optimizer},
                             {"cache", report.memory.kvCache}}) {
    if (bytes == 0)
      continue;
    floor -= heightOf(bytes);
    drawn += rectangle({0, floor, kWidth, heightOf(bytes)}, Markup("var(--") + kind + ")", kind);
    addLabel(floor + heightOf(bytes) / 2, kind + (", " + formatBytes(bytes)));
  }

  auto peak = std::ranges::max_element(moments, {}, &Illustrations::Moment::bytes);
  double step = kWidth / static_cast<double>(moments.size());
  Markup bars;
  for (double x = 0; const Illustrations::Moment &moment : moments) {
    bool isPeak = &moment == &*peak;
    bars += rectangle({x, floor - heightOf(moment.bytes), step, heightOf(moment.bytes)},
                      isPeak ? "var(--exposed)" : "var(--compute)",
                      formatBytes(moment.bytes) + " at " + moment.location);
    if (isPeak)
      drawn += label(x, floor - heightOf(moment.bytes) - 8, "the peak, at " + moment.location,
                     x < kWidth / 2 ? "start" : "end");
    x += step;
  }
  addLabel(floor - heightOf(peak->bytes) / 2, "arena, up to " + formatBytes(peak->bytes));
  return canvas(kWidth + 170, kTop + kHeight + 4, element("g", bars, "solid") + drawn);
}

Markup drawShards(const Mesh &mesh, const Layout &layout) {
  constexpr double kWidth = 200, kHeight = 64;
  constexpr int64_t kMostShards = 256;
  std::vector<size_t> dims;
  std::vector<Axis> axes;
  for (size_t dim = 0; dim < layout.shape.size() && dims.size() < 2; ++dim) {
    if (layout.sharding.dims[dim].empty())
      continue;
    dims.push_back(dim);
    std::ranges::copy(axesOf(layout.sharding.dims[dim]), std::back_inserter(axes));
  }
  if (groupSize(axes) > kMostShards)
    return Markup(groupSize(axes)) + " shards";

  // The second of two dimensions, or the only one, runs from left to right.
  auto spans = [&](size_t fromEnd, int64_t device, double extent) {
    std::vector<std::pair<double, double>> found;
    if (dims.size() < fromEnd)
      return found = {{0, extent}};
    size_t dim = dims[dims.size() - fromEnd];
    for (const Run &run : runsOf(mesh, layout.shape[dim], layout.sharding.dims[dim], device))
      found.emplace_back(extent * ratio(run.global, layout.shape[dim]),
                         extent * ratio(run.length, layout.shape[dim]));
    return found;
  };
  Markup drawn;
  double height = dims.size() < 2 ? kHeight / 3 : kHeight;
  for (int64_t device : mesh.group(0, axes)) {
    for (auto [y, tall] : spans(2, device, height)) {
      for (auto [x, wide] : spans(1, device, kWidth)) {
        drawn += rectangle({x, y, wide, tall},
                           axes.empty()
                               ? "var(--weights)"
                               : Markup("hsl(") + (200 + device * 137) % 360 + " 55% var(--tint))",
                           Markup("device ") + device);
        if (wide >= 16 && tall >= 12)
          drawn += label(x + wide / 2, y + tall / 2 + 4, axes.empty() ? Markup("whole") : device);
      }
    }
  }
  return canvas(kWidth, height, drawn);
}

double balanceOf(const Illustrations::Ring &ring) {
  double total = 0;
  for (const auto &visits : ring.visits)
    total += workOf(visits);
  return total / static_cast<double>(ring.visits.size()) / mostWork(ring);
}

Markup drawRing(const Illustrations::Ring &ring) {
  constexpr double kLeft = 76, kColumn = 40, kRow = 22, kBar = 160;
  Markup drawn = label(kLeft - 8, 15, "step", "end");
  double right = kLeft, y = kRow;
  for (int64_t step : ring.steps)
    drawn += label((right += kColumn) - kColumn / 2, 15, step);
  drawn += label(right + 16, 15, "work in all", "start");
  for (size_t row = 0; row < ring.visits.size(); ++row, y += kRow) {
    drawn += label(kLeft - 8, y + 15, Markup("device ") + ring.members[row], "end");
    for (double x = kLeft; auto [holder, fraction] : ring.visits[row]) {
      drawn += rectangle({x, y, kColumn, kRow},
                         Markup("color-mix(in srgb, var(--compute) ") + 100 * fraction +
                             "%, transparent)",
                         formatPercent(fraction) + " of the pairs") +
               label(x + kColumn / 2, y + 15, holder ? Markup(*holder) : Markup());
      x += kColumn;
    }
    double fraction = workOf(ring.visits[row]) / mostWork(ring);
    drawn += rectangle({right + 16, y + 4, kBar * fraction, kRow - 8}, "var(--compute)",
                       formatPercent(fraction) + " of the busiest device's");
  }
  return canvas(right + 16 + kBar, y, drawn);
}

Markup drawPipeline(const PipelineSchedule &schedule) {
  constexpr double kLeft = 64, kWidest = 900, kUnit = 16, kRow = 20;
  Markup drawn;
  double x = kLeft;
  for (int64_t half = 0; half < 2 * schedule.ticks() && x < kWidest - 2 * kUnit; ++half) {
    bool isBackward = half % 2 == 1;
    double width = isBackward ? 2 * kUnit : kUnit, next = x;
    for (int64_t stage = 0; stage < schedule.stages; ++stage) {
      std::optional<PipelineSchedule::Task> task = schedule.taskAt(stage, half / 2, isBackward);
      if (!task)
        continue;
      double y = kRow * static_cast<double>(stage);
      drawn += rectangle({x, y, width, kRow}, isBackward ? "var(--optimizer)" : "var(--compute)",
                         Markup(isBackward ? "backward" : "forward") + ", micro-batch " +
                             task->microBatch + ", chunk " + task->round) +
               label(x + width / 2, y + 14, task->microBatch);
      next = x + width;
    }
    x = next;
  }
  for (int64_t stage = 0; stage < schedule.stages; ++stage)
    drawn += label(0, kRow * static_cast<double>(stage) + 14, Markup("stage ") + stage, "start");
  return canvas(x, kRow * static_cast<double>(schedule.stages), drawn);
}

Markup drawEstimate(const Report::Estimate &estimate, double longest) {
  constexpr double kWidth = 220, kHeight = 14;
  Markup drawn;
  for (double x = 0; auto [part, seconds] : {std::pair("compute", estimate.compute),
                                             {"memory", estimate.memory},
                                             {"exposed", estimate.exposed},
                                             {"bubble", estimate.bubble}}) {
    double width = longest > 0 ? kWidth * seconds / longest : 0;
    drawn += rectangle({x, 0, width, kHeight}, Markup("var(--") + part + ")",
                       part + (": " + formatSeconds(seconds)));
    x += width;
  }
  return canvas(kWidth, kHeight, drawn);
}

} // namespace mw::html
