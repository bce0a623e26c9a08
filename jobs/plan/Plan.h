// The `plan` job: which mesh and choices, and how large a problem.
#pragma once

#include "compiler/Compile.h"
#include "jobs/model/ImportedProgram.h"
#include "jobs/report/Ranking.h"

namespace mw {

struct PlanOptions {
  /// The size to make as large as fits.
  enum class Maximise : uint8_t { Nothing, Length, Batch } maximise = Maximise::Nothing;
  bool mayAccumulate = true;
  int64_t candidates = 8;
  /// The user's words that are no choices of the plan. Each candidate's flags end with them.
  std::vector<std::string> otherFlags;
};

/// `options` have a machine, a budget and a number of devices. Throws an InputError.
Ranking rankPlans(ProgramOptions program, const CompileOptions &options, const PlanOptions &plan);

} // namespace mw
