#include "jobs/plan/Plan.h"

#include "jobs/plan/Search.h"
#include "support/Error.h"

namespace mw {
namespace {

std::vector<std::string> flagsOf(const Trials &trials, const Choices &choices) {
  CompileOptions options = trials.optionsOf(choices);
  std::vector<std::string> flags{"--mesh", options.placement.mesh.value_or("")};
  auto add = [&](const char *flag, const std::string &value, const char *usual) {
    if (value != usual)
      flags.insert(flags.end(), {flag, value});
  };
  add("--rules", choices.rules.value_or(""), "");
  add("--attention", choices.attention, "auto");
  add("--remat", choices.remat, "auto");
  if (choices.tokenBlock)
    add("--token-block", choices.tokenBlock == 0 ? "none" : std::to_string(*choices.tokenBlock),
        "");
  add("--accumulate", std::to_string(choices.accumulate), "1");
  return flags;
}

/// Finds the largest length, or batch, at which some choices fit.
class Maximiser {
public:
  Maximiser(ProgramOptions &program, const CompileOptions &options, const PlanOptions &plan)
      : program(program), options(options), isBatch(plan.maximise == PlanOptions::Maximise::Batch),
        mayAccumulate(plan.mayAccumulate && !isBatch),
        size(isBatch ? program.model.batch : program.model.length),
        unit(isBatch && program.step ? program.step->accumulate : 1) {}

  /// The leanest choices differ with the size, so the two are found in turns. Leaves the size in
  /// the program's options, and gives the choices.
  Choices run() {
    int64_t largest = 0;
    std::optional<Choices> leanest;
    if (isBatch)
      size = unit * options.placement.devices.value_or(1);
    while (true) {
      Trials trials(program, options);
      Choices found = search(trials, /*budget=*/0, mayAccumulate, leanest).front()->choices;
      tried += std::ssize(trials.all());
      int64_t reached = found == leanest ? largest : largestFor(found, largest);
      bool isBetter = reached > largest;
      if (isBetter || !leanest)
        leanest = found;
      largest = std::max(largest, reached);
      size = unit * std::max<int64_t>(largest, 1);
      if (!isBetter)
        return *leanest;
    }
  }

  int64_t tried = 0;

private:
  /// A length beyond the model's positions does not fit either.
  bool fits(const Choices &choices, int64_t units) {
    ++tried;
    size = unit * units;
    try {
      Trials trials(program, options);
      const Trial &trial = trials.lower(choices);
      return trial.report && trial.report->peakBytes <= options.memory;
    } catch (const InputError &) {
      return false;
    }
  }

  /// In units, and to within 1%. `low` is known to fit.
  int64_t largestFor(const Choices &choices, int64_t low) {
    constexpr int64_t kLargest = 1 << 30;
    // Some forms of attention need more than a few tokens.
    auto high = static_cast<int64_t>(llvm::NextPowerOf2(low > 0 || isBatch ? low : 1023));
    for (int64_t growth = low == 0 ? 16 : 2; high <= kLargest && fits(choices, high);
         high *= growth)
      low = high;
    for (high = std::min(high, kLargest); high - low > std::max<int64_t>(low / 128, 1);) {
      int64_t middle = high > 2 * low && low > 0 ? static_cast<int64_t>(llvm::NextPowerOf2(low))
                                                 : (low + high) / 2;
      (fits(choices, middle) ? low : high) = middle;
    }
    return low;
  }

  ProgramOptions &program;
  const CompileOptions &options;
  bool isBatch, mayAccumulate;
  std::optional<int64_t> &size;
  int64_t unit;
};

} // namespace

Ranking rankPlans(ProgramOptions program, const CompileOptions &options, const PlanOptions &plan) {
  using enum PlanOptions::Maximise;
  Ranking ranking{options.machine, options.memory.value_or(0)};
  std::optional<Choices> start;
  std::vector<std::string> others = plan.otherFlags;
  if (plan.maximise != Nothing) {
    Maximiser maximiser(program, options, plan);
    start = maximiser.run();
    ranking.tried = maximiser.tried;
    ranking.limit = plan.maximise == Batch ? Ranking::Limit{"--batch", *program.model.batch}
                                           : Ranking::Limit{"--length", *program.model.length};
    others.insert(others.begin(), {ranking.limit->flag, std::to_string(ranking.limit->size)});
  }

  Trials trials(program, options);
  std::vector<const Trial *> best =
      search(trials, ranking.budget, plan.mayAccumulate && plan.maximise != Batch, start);
  ranking.tried += std::ssize(trials.all());
  auto describe = [&](const Trial *trial) {
    Ranking::Candidate candidate{trial == best.front() ? trials.explain(trial->choices)
                                                       : *trial->report,
                                 flagsOf(trials, trial->choices), trials.rulesOf(trial->choices)};
    llvm::append_range(candidate.flags, others);
    return candidate;
  };
  for (const Trial *trial : ArrayRef(best).take_front(plan.candidates))
    if (trial->report->peakBytes <= ranking.budget)
      ranking.candidates.push_back(describe(trial));
  if (ranking.candidates.empty()) {
    ranking.nearest = describe(best.front());
    ranking.limit.reset();
  }
  return ranking;
}

} // namespace mw
