// The `plan` job: which mesh and choices, and how large a problem.
#pragma once

#include "compiler/Compile.h"
#include "jobs/model/ImportedProgram.h"
#include "jobs/report/Ranking.h"
#include "support/Request.h"

namespace mw {

struct PlanOptions {
  enum class Size : uint8_t { Length, Batch };

  std::optional<Size> maximise;
  bool mayAccumulate = true;
  int64_t candidates = 8;
  std::optional<double> tokens;
  /// The user's words that are no choices of the plan. Each candidate's flags end with them.
  std::vector<std::string> otherFlags;

  void declare(auto option) {
    option(maximise, Flag{"max", "SIZE", "Find the largest length, or batch, that fits"},
           [](const Setting &size) { return size.choiceOf<Size>(std::array{"length", "batch"}); });
    option(candidates, Flag{"top", "N", "How many plans to list (default 8)"}, &Setting::count);
    option(tokens,
           Flag{"tokens", "N", "Also say how many days so many tokens would take, such as 15e12"},
           &Setting::positiveNumber);
  }
};

/// `options` have a machine, a budget and a number of devices. Throws an InputError.
Ranking rankPlans(ProgramOptions program, const CompileOptions &options, const PlanOptions &plan);

} // namespace mw
