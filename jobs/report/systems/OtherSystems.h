// A plan as other systems spell it, ready to be pasted. What has no spelling there is said in a
// comment.
#pragma once

#include "jobs/report/Ranking.h"

#include <array>

namespace mw {

/// All that a plan's fit depends on.
struct Recipe {
  Recipe(const Ranking::Candidate &plan, const Machine &machine);

  const Report &report;
  const Rules &rules;
  const Machine &machine;
  int64_t dp, pp, fsdp, ep, sp, tp;
  int64_t microBatches;
  /// One stage of one layer, without a pipeline.
  PipelineSchedule pipeline;
  /// The form of attention, if the length is sharded.
  std::string attention;

  bool trains() const { return !report.remat.empty() && report.batch.rows > 0; }
  /// A device's rows in one micro-batch.
  int64_t localRows() const { return ceilDiv(report.batch.rows / microBatches, dp * fsdp * ep); }
  /// Into how many blocks those rows' tokens are cut for the loss.
  int64_t lossBlocks() const;
  bool hasEvenStages() const { return pipeline.layers % (pipeline.stages * pipeline.rounds) == 0; }
  /// What neither torchtitan nor Megatron can spell.
  std::vector<std::string> gapsInPyTorch() const;
};

/// A line of comment for each.
std::string spellGaps(const std::vector<std::string> &gaps);
/// The words in these quotes, with commas between them.
std::string quotedList(std::vector<std::string> words, char quote);

std::string spellForMaxText(const Recipe &recipe);
std::string spellForTorchtitan(const Recipe &recipe);
std::string spellForMegatron(const Recipe &recipe);
std::string spellForEasyLm(const Recipe &recipe);

struct OtherSystem {
  const char *name, *key;
  std::string (*spell)(const Recipe &);
};

constexpr std::array<OtherSystem, 4> kOtherSystems{
    {{"MaxText", "maxtext", spellForMaxText},
     {"torchtitan", "torchtitan", spellForTorchtitan},
     {"Megatron", "megatron", spellForMegatron},
     {"EasyLM", "easylm", spellForEasyLm}}};

} // namespace mw
