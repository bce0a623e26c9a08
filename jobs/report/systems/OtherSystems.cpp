#include "jobs/report/systems/OtherSystems.h"

#include "support/Spelling.h"

namespace mw {

Recipe::Recipe(const Ranking::Candidate &plan, const Machine &machine)
    : report(plan.report), rules(plan.rules), machine(machine), dp(report.mesh.sizeOf("dp")),
      pp(report.mesh.sizeOf(kStageAxis)), fsdp(report.mesh.sizeOf("fsdp")),
      ep(report.mesh.sizeOf(kExpertMeshAxis)), sp(report.mesh.sizeOf("sp")),
      tp(report.mesh.sizeOf("tp")), microBatches(plan.microBatches) {
  if (!report.pipelines.empty())
    pipeline = report.pipelines.front().schedule;
  if (sp > 1 && !report.attention.empty())
    attention = report.attention.front().form == "striped" ? "ring" : report.attention.front().form;
}

int64_t Recipe::lossBlocks() const {
  return report.tokenBlock == 0
             ? 1
             : ceilDiv(localRows() * report.batch.length / sp, report.tokenBlock);
}

std::vector<std::string> Recipe::gapsInPyTorch() const {
  std::vector<std::string> gaps;
  if (report.batch.rows % (microBatches * dp * fsdp * ep) != 0)
    gaps.emplace_back("a micro-batch whose rows do not divide among the devices");
  if (lossBlocks() > 1)
    gaps.push_back("taking the MLP and the loss " + std::to_string(report.tokenBlock) +
                   " tokens at a time, so it needs more memory");
  return gaps;
}

std::string spellGaps(const std::vector<std::string> &gaps) {
  std::string text;
  for (const std::string &gap : gaps)
    text += "  # It has no spelling for " + gap + ".\n";
  return text;
}

std::string quotedList(std::vector<std::string> words, char quote) {
  for (std::string &word : words)
    word.insert(0, 1, quote).push_back(quote);
  return join(words, ", ");
}

} // namespace mw
