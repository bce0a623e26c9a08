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
    int64_t microBatches = 1;
  };
  /// The largest `--length` or `--batch` that fits.
  struct Limit {
    std::string flag;
    int64_t size;
  };

  /// The first plan for decoding, at one size of batch. Prompts fill the whole cache.
  struct ServingPoint {
    int64_t batch;
    double secondsToFirstToken, secondsPerToken;

    double tokensPerSecond() const { return static_cast<double>(batch) / secondsPerToken; }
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
  std::vector<ServingPoint> serving;
  /// How many a run is to take in all.
  std::optional<double> tokens;
};

std::string toText(const Ranking &ranking);
std::string toJson(const Ranking &ranking);

/// The words, quoted where a shell needs it.
std::string printFlags(const Ranking::Candidate &candidate);
/// "ring, remat mlp, accumulate 4". Rules that are not a preset are left out.
std::string summariseChoices(const Ranking::Candidate &candidate);
/// For the first plan: the days for the tokens, and the rates of serving.
std::string describeOutlook(const Ranking &ranking);
/// By how much `ranking.nearest` misses, and why.
std::string describeShortfall(const Ranking &ranking);

} // namespace mw
