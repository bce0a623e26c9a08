#include "jobs/report/html/Page.h"

#include "jobs/report/Text.h"
#include "jobs/report/html/Drawings.h"
#include "jobs/report/systems/OtherSystems.h"
#include "support/EmbeddedFile.h"
#include "support/Paths.h"
#include "support/Quantity.h"
#include "support/Spelling.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>

namespace mw {
namespace {

using namespace html;
using TableRows = std::vector<std::vector<Markup>>;

constexpr EmbeddedFile kStyle[] = {
#include "jobs/report/html/Style.inc"
};

Markup code(const std::string &text) { return element("code", text); }
Markup figure(const Markup &text) { return element("span", text, "figure"); }
Markup remark(const Markup &text) { return element("p", text, "faint"); }

Markup section(const char *id, const char *heading, const Markup &content) {
  return Markup::tag("section", {{"id", id}}, element("h2", heading) + content) + "\n";
}

/// The line at "path:12:8". A model chooses its locations, so only programs are ever opened.
std::string sourceLine(const std::string &location) {
  constexpr size_t kLongest = 240;
  size_t colon = location.find(':');
  std::filesystem::path path = location.substr(0, colon);
  int64_t number = 0;
  if (colon == std::string::npos || (path.extension() != ".mlir" && path.extension() != ".py") ||
      !isRegularFile(path))
    return "";
  std::from_chars(&location[colon] + 1, location.data() + location.size(), number);
  std::ifstream file(path);
  std::string line;
  while (number-- > 0)
    if (!std::getline(file, line))
      return "";
  return std::string(trim(line).substr(0, kLongest));
}

Markup headline(const Report &report) {
  Markup items;
  auto add = [&](const std::string &value, const std::string &meaning) {
    items += element("div", element("b", value) + element("span", meaning, "faint"));
  };
  add(formatBytes(report.peakBytes), "at the peak");
  add(formatCount(static_cast<double>(report.flops), "FLOP"), "computed");
  add(formatBytes(report.sentBytes), "sent");
  add(std::to_string(report.launches), "launches");
  if (const Report::Estimate &estimate = report.estimate; !estimate.machine.empty()) {
    add(formatSeconds(estimate.seconds()),
        (estimate.isExtrapolated ? "extrapolated for " : "estimated on ") + estimate.machine);
    add(formatPercent(estimate.mfu), std::string("MFU; bound by ") + estimate.bound());
    if (report.batch.rows > 0)
      add(formatCount(report.tokensPerSecondOfDevice()), "tokens a second");
  }
  return element("div", items, "headline") + remark("For each device of " + report.mesh.str() +
                                                    ", in " + std::string(toString(report.dtype)));
}

Markup adviceSection(const Report &report) {
  Markup items;
  for (const Report::Advice &each : report.advice)
    items += element("li", each.text);
  for (const std::string &note : report.notes)
    if (std::ranges::count(report.advice, note, &Report::Advice::text) == 0)
      items += element("li", note);
  return items.str().empty() ? Markup() : section("advice", "Advice", element("ul", items));
}

Markup memorySection(const Report &report) {
  TableRows rows{{"Live at the peak", "Local shard", "What"}};
  for (const Report::Buffer &buffer : report.largestBuffers)
    rows.push_back({figure(formatBytes(buffer.bytes)), code(buffer.type), buffer.what});
  Markup chart;
  if (!report.illustrations.memory.empty())
    chart = remark("From op to op. A loop's body is shown once.") + drawMemory(report);
  return section("memory", "Memory over the step", chart + table(rows));
}

Markup ringSection(const Report &report) {
  Markup rings;
  for (const Illustrations::Ring &ring : report.illustrations.rings)
    rings += element("p", code(ring.location) + ": " + ring.form + " over " + ring.size +
                              " devices, balanced to " + formatPercent(balanceOf(ring))) +
             drawRing(ring);
  return rings.str().empty() ? rings
                             : section("ring", "The ring",
                                       remark("Each cell says whose keys a device has. The darker, "
                                              "the more the mask leaves of them.") +
                                           rings);
}

Markup pipelineSection(const Report &report) {
  Markup all;
  for (const auto &[schedule, location] : report.pipelines)
    all +=
        element("p", code(location) + ": " + describePipeline(schedule)) + drawPipeline(schedule);
  if (report.pipelines.empty())
    return all;
  return section("pipeline", "The pipeline",
                 remark("Each cell is one micro-batch, going forward (narrow) or backward (wide). "
                        "The gaps are the bubble. A long schedule is cut off.") +
                     all);
}

Markup expertSection(const Report &report) {
  if (report.experts.empty())
    return {};
  TableRows rows{{"Form", "Rows in a round", "Where"}};
  for (const Report::Dispatch &each : report.experts)
    rows.push_back({each.form, figure(each.rows), code(each.location)});
  return section(
      "experts", "Experts",
      remark("Arithmetic, bytes and times are for balanced routing. The memory holds for any.") +
          table(rows));
}

Markup tensorSection(const Report &report) {
  TableRows rows{{"Tensor", "Sharding", "Local shard", "Copies", "Devices"}};
  for (const auto &[name, dtype, layout] : report.illustrations.tensors)
    rows.push_back(
        {code(name) +
             element("div", std::string(toString(dtype)) + formatShape(layout.shape), "faint"),
         code(toString(layout.sharding, report.mesh)),
         figure(formatBytes(elementCount(layout.localShape()) * byteWidth(dtype))),
         report.mesh.deviceCount() / groupSize(layout.sharding.usedAxes()),
         drawShards(report.mesh, layout)});
  return section("tensors", "Tensors on the mesh", table(rows));
}

Markup collectiveSection(const Report &report) {
  TableRows rows{{"Sent", "Collective", "Where, and why"}};
  for (const Report::Traffic &each : report.collectives) {
    std::string line = sourceLine(each.location);
    rows.push_back(
        {figure(formatBytes(each.sentBytes)),
         figure(Markup(each.count) + " × " + each.kind + " over " + join(each.axes, ", ")),
         code(each.location) + (line.empty() ? Markup() : element("pre", line)) +
             remark(each.cause)});
  }
  return section("collectives", "Collectives",
                 report.collectives.empty() ? remark("None.") : table(rows));
}

Markup body(const Report &report) {
  return headline(report) + adviceSection(report) + memorySection(report) + ringSection(report) +
         pipelineSection(report) + expertSection(report) + tensorSection(report) +
         collectiveSection(report);
}

Markup candidateSection(const Ranking &ranking) {
  TableRows rows{
      {"Estimated", "Compute, memory, communication, bubble", "Peak", "Mesh", "Choices"}};
  for (const Ranking::Candidate &each : ranking.candidates)
    rows.push_back(
        {figure(formatSeconds(each.report.estimate.seconds())),
         drawEstimate(each.report.estimate, ranking.candidates.back().report.estimate.seconds()),
         figure(formatBytes(each.report.peakBytes)), figure(each.report.mesh.str()),
         element("details", element("summary", summariseChoices(each)) + code(printFlags(each)))});
  const Ranking::Candidate &best = ranking.candidates.front();
  Markup spellings;
  for (const OtherSystem &system : kOtherSystems)
    spellings +=
        element("details", element("summary", std::string("For ") + system.name) +
                               element("pre", system.spell(Recipe(best, ranking.machine))));
  Markup limit = ranking.limit
                     ? element("p", "The largest that fits: " + code(ranking.limit->flag) + " " +
                                        ranking.limit->size)
                     : Markup();
  return section("candidates", "Plans", limit + table(rows)) +
         section("flags", "The first plan",
                 element("pre", printFlags(best) + "\n" + describeOutlook(ranking)) + spellings);
}

std::string page(const std::string &title, const Markup &content) {
  return R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)" + element("title", title).str() +
         "\n<style>\n" + std::string(kStyle[0].text) + "</style>\n" +
         element("main", element("h1", title) + content, "meshwright").str() + "\n</html>\n";
}

} // namespace

std::string toHtml(const Report &report, const std::string &title) {
  return page(title, body(report));
}

std::string toHtml(const Ranking &ranking, const std::string &title) {
  if (ranking.nearest)
    return page(title, element("pre", describeShortfall(ranking)) + body(ranking.nearest->report));
  return page(title, candidateSection(ranking) + body(ranking.candidates.front().report));
}

} // namespace mw
