#include "jobs/report/Text.h"

#include "support/Quantity.h"
#include "support/Spelling.h"

#include <algorithm>
#include <iomanip>
#include <ranges>
#include <sstream>
#include <utility>

namespace mw {
namespace {

std::string counted(int64_t count, const std::string &noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string describeMesh(const Mesh &mesh) {
  if (mesh.dimensions().empty())
    return mesh.str();
  return mesh.str() + " (" + counted(mesh.deviceCount(), "device") + ")";
}

/// Writes `text` under a row, broken between words.
void writeIndented(std::ostream &out, const std::string &text) {
  constexpr size_t kIndent = 15, kWidth = 100;
  std::istringstream words(text);
  std::string line;
  for (std::string word; words >> word; line += (line.empty() ? "" : " ") + word) {
    if (!line.empty() && kIndent + line.size() + 1 + word.size() > kWidth)
      out << std::string(kIndent, ' ') << std::exchange(line, "") << "\n";
  }
  if (!line.empty())
    out << std::string(kIndent, ' ') << line << "\n";
}

void writeHeading(std::ostream &out, const Report &report) {
  out << describeMesh(report.mesh) << ", " << report.target
      << (report.simulated ? " (simulated), " : ", ") << toString(report.dtype);
  if (report.parameters > 0)
    out << ", " << formatCount(static_cast<double>(report.parameters)) << " parameters";
  out << "\nEach device: " << formatBytes(report.peakBytes)
      << (report.estimatesMemory() ? " at the peak (an estimate, since XLA allocates), "
                                   : " at the peak, ")
      << formatCount(static_cast<double>(report.flops), "FLOP") << ", "
      << formatBytes(report.sentBytes) << " sent, " << report.launches
      << (report.launches == 1 ? " launch\n" : " launches\n");
}

void writeEstimate(std::ostream &out, const Report &report) {
  if (!report.estimate.machine.empty())
    out << describeEstimate(report.estimate) << "\n";
  if (!report.estimate.machine.empty() && report.batch.rows > 0)
    out << "  " << describeBatch(report) << ": " << formatCount(report.tokensPerSecondOfDevice())
        << " tokens a second for each device\n";
  if (report.memoryTrafficBytes > 0)
    out << "Memory traffic: " << formatBytes(report.memoryTrafficBytes) << ", of which "
        << formatBytes(report.pointwiseTrafficBytes) << " in pointwise kernels and copies\n";
}

void writeAdvice(std::ostream &out, const Report &report) {
  if (!report.advice.empty())
    out << "\nAdvice\n";
  for (const Report::Advice &each : report.advice)
    out << "  " << each.text << "\n";
}

void writeAttention(std::ostream &out, const Report &report) {
  if (int64_t found = report.attentionsRewritten + report.attentionsMissed; found > 0)
    out << "\nAttention: " << report.attentionsRewritten << " of " << counted(found, "attention")
        << " rewritten\n";
  else if (!report.attention.empty())
    out << "\nAttention\n";
  for (const Report::Attention &each : report.attention) {
    out << "  " << each.form << ", blocks of " << each.block << (each.layout.empty() ? "" : ", ")
        << each.layout << "  at " << each.location << "\n    mask: " << each.mask << "\n";
    if (each.imbalance > 0)
      out << "    with these inputs, the busiest device does " << formatPercent(each.imbalance)
          << " of the mean\n";
  }
}

void writeBlocks(std::ostream &out, const Report &report) {
  if (!report.remat.empty())
    out << "\nRematerialisation policy: " << report.remat << "\n";
  if (!report.blocks.empty())
    out << "\nBlocks of tokens\n";
  for (const Report::Block &each : report.blocks)
    out << "  " << each.tripCount << " x " << each.tokens << "  at " << each.location << "\n";
}

/// A letter for each half of a tick in which some stage works.
std::string drawStage(const PipelineSchedule &schedule, int64_t stage) {
  constexpr size_t kWidest = 72;
  std::string row;
  for (int64_t half = 0; half < 2 * schedule.ticks(); ++half) {
    bool isBackward = half % 2 == 1;
    auto works = [&](int64_t each) {
      return schedule.taskAt(each, half / 2, isBackward).has_value();
    };
    if (row.size() == kWidest)
      return row + " and so on";
    if (std::ranges::any_of(std::views::iota(int64_t{0}, schedule.stages), works))
      row += !works(stage) ? '.' : isBackward ? 'B' : 'F';
  }
  return row;
}

void writePipelines(std::ostream &out, const Report &report) {
  for (const auto &[schedule, location] : report.pipelines) {
    out << "\nPipeline at " << location << "\n  " << describePipeline(schedule) << "\n";
    for (int64_t stage = 0; stage < schedule.stages; ++stage)
      out << "  stage " << std::left << std::setw(4) << stage << std::setw(11)
          << counted(schedule.layersOf(stage), "layer") << std::right << drawStage(schedule, stage)
          << "\n";
  }
}

void writeExperts(std::ostream &out, const Report &report) {
  if (!report.experts.empty())
    out << "\nExperts: predicted arithmetic, bytes and times are for balanced routing, and memory "
           "for any\n";
  for (const Report::Dispatch &each : report.experts)
    out << "  " << each.form << ", in rounds of " << each.rows << " rows  at " << each.location
        << "\n";
}

void writeSweep(std::ostream &out, const Report &report) {
  if (!report.sweep.empty())
    out << "\nOther choices: the peak, and the estimated time against this program's\n";
  for (const Report::Alternative &each : report.sweep)
    bytesColumn(out, each.peakBytes)
        << std::fixed << std::setprecision(3) << each.relativeTime << std::defaultfloat << " x  "
        << (each.remat.empty() ? "" : "--remat " + each.remat + " ") << "--token-block "
        << (each.tokenBlock == 0 ? "none" : std::to_string(each.tokenBlock)) << "\n";
}

void writeCollectives(std::ostream &out, const Report &report) {
  out << "\nCollectives" << (report.collectives.empty() ? ": none\n" : "\n");
  for (const Report::Traffic &each : report.collectives) {
    bytesColumn(out, each.sentBytes) << each.count << " x " << each.kind << " over "
                                     << join(each.axes, ", ") << "  at " << each.location << "\n";
    writeIndented(out, each.cause);
  }
}

void writeRules(std::ostream &out, const Report &report) {
  constexpr size_t kMostNamed = 2;
  size_t width = 0;
  for (const Report::RuleUse &use : report.rules)
    width = std::max(width, use.rule.size());
  if (!report.rules.empty())
    out << "\nRules\n";
  for (const Report::RuleUse &use : report.rules) {
    out << "  " << use.rule << std::string(width + 2 - use.rule.size(), ' ')
        << (use.fired ? "fired" : "skipped");
    size_t named = std::min(use.tensors.size(), kMostNamed);
    if (named > 0)
      out << " on " << join(std::span(use.tensors).first(named), ", ");
    if (use.tensors.size() > named)
      out << " and " << use.tensors.size() - named << " more";
    out << (use.note.empty() ? "" : ": ") << use.note << "\n";
  }
}

void writeNotes(std::ostream &out, const Report &report) {
  for (const char *heading = "\nNotes\n"; const std::string &note : report.notes)
    if (std::ranges::count(report.advice, note, &Report::Advice::text) == 0)
      out << std::exchange(heading, "") << "  " << note << "\n";
}

} // namespace

std::string describeBatch(const Report &report) {
  return "a batch of " + counted(report.batch.rows, "row") + " of " +
         counted(report.batch.length, "token");
}

std::string describePipeline(const PipelineSchedule &schedule) {
  std::string text = std::to_string(schedule.microBatches) +
                     (schedule.microBatches == 1 ? " micro-batch" : " micro-batches");
  if (schedule.hasForward && schedule.hasBackward)
    text += ", at most " + std::to_string(schedule.slots()) + " in flight";
  if (schedule.rounds > 1)
    text += ", " + std::to_string(schedule.rounds) + " chunks of layers on each stage";
  return text + "; with equal stages the bubble is " + formatPercent(schedule.bubble());
}

std::string describeEstimate(const Report::Estimate &estimate) {
  return "Estimated on " + estimate.machine +
         (estimate.isExtrapolated ? " (extrapolated): " : ": ") +
         formatSeconds(estimate.seconds()) + ", bound by " + estimate.bound() + ", MFU " +
         formatPercent(estimate.mfu) + ", utilisation " + formatPercent(estimate.utilisation) +
         "\n  compute " + formatSeconds(estimate.compute) + ", memory " +
         formatSeconds(estimate.memory) + ", communication " + formatSeconds(estimate.exposed) +
         " exposed of " + formatSeconds(estimate.communication) +
         (estimate.bubble > 0 ? ", bubble " + formatSeconds(estimate.bubble) : "");
}

std::string toText(const Report &report) {
  std::ostringstream out;
  writeHeading(out, report);
  writeEstimate(out, report);
  out << "\n" << describeMemory(report);
  writeAttention(out, report);
  writePipelines(out, report);
  writeExperts(out, report);
  writeBlocks(out, report);
  writeCollectives(out, report);
  writeRules(out, report);
  writeSweep(out, report);
  writeAdvice(out, report);
  writeNotes(out, report);
  return out.str();
}

std::string describeProgram(const Report &report) {
  std::ostringstream out;
  writeHeading(out, report);
  writeAttention(out, report);
  writeCollectives(out, report);
  return out.str();
}

std::string describeNotes(const Report &report) {
  std::ostringstream out;
  writeNotes(out, report);
  return out.str();
}

std::string summariseRun(const Report &report) {
  std::ostringstream out;
  out << std::setprecision(3) << "compiled in " << report.compileSeconds.value_or(0)
      << " s, ran in " << *std::ranges::min_element(report.seconds) << " s on "
      << (report.simulated ? "a simulated " : "") << describeMesh(report.mesh)
      << "; each device held " << formatBytes(report.peakBytes) << " and sent "
      << formatBytes(report.sentBytes) << "\n";
  return out.str();
}

} // namespace mw
