// What `plan` found.
#pragma once

#include "compiler/report/Report.h"
#include "machine/Machine.h"
#include "sharding/Rules.h"

namespace mw {

struct Ranking {
  struct Candidate {
    Report report;
    /// The words that build it.
    std::vector<std::string> flags;
    Rules rules;
  };
  /// The largest `--length` or `--batch` that fits.
  struct Limit {
    std::string flag;
    int64_t size;
  };

  Machine machine;
  int64_t budget = 0;
  /// How many programs were compiled, short of their code.
  int64_t tried = 0;
  /// Those that fit, the fastest first.
  std::vector<Candidate> candidates;
  /// If none does: the one of least peak.
  std::optional<Candidate> nearest;
  std::optional<Limit> limit;
};

std::string toText(const Ranking &ranking);
std::string toJson(const Ranking &ranking);

/// The words, quoted where a shell needs it.
std::string printFlags(const Ranking::Candidate &candidate);
/// "ring, remat mlp, accumulate 4". Rules that are not a preset are left out.
std::string summariseChoices(const Ranking::Candidate &candidate);
/// By how much `ranking.nearest` misses, and why.
std::string describeShortfall(const Ranking &ranking);

} // namespace mw
