#include "jobs/plan/Plan.h"

#include "jobs/plan/PlanSearch.h"
#include "support/Error.h"

namespace mw {
namespace {

/// Finds the largest length, or batch, at which some choices fit.
class Maximiser {
public:
  Maximiser(ProgramOptions &program, const CompileOptions &options, const PlanOptions &plan)
      : program(program), options(options), isBatch(plan.maximise == PlanOptions::Size::Batch),
        mayAccumulate(plan.mayAccumulate && !isBatch),
        size(isBatch ? program.model.batch : program.model.length),
        unit(isBatch && program.step ? program.step->accumulate : 1) {}

  /// The leanest choices differ with the size, so it alternates between the two. Leaves the size in
  /// the program's options, and gives the choices.
  Choices run() {
    int64_t largest = 0;
    std::optional<Choices> leanest;
    if (isBatch)
      size = unit * options.placement.devices.value_or(1);
    while (true) {
      PlanSearch planner(program, options, mayAccumulate);
      Choices found = planner.rank(/*budget=*/0, leanest, 1).front()->choices;
      tried += planner.programsTried();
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
      PlanSearch planner(program, options, mayAccumulate);
      const Trial &trial = planner.lower(choices);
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

/// Decoding with these choices at batches of 1, 2, 4 and so on, for as long as they fit.
std::vector<Ranking::ServingPoint>
sweepBatches(ProgramOptions program, const CompileOptions &options, const Choices &choices) {
  constexpr int64_t kLargestBatch = 4096;
  auto reportOf = [&](int64_t batch, int64_t chunk) {
    program.model.batch = batch;
    program.model.serving = {chunk};
    return PlanSearch(program, options, /*mayAccumulate=*/false).lower(choices).report;
  };
  std::vector<Ranking::ServingPoint> points;
  for (int64_t batch = 1; batch <= kLargestBatch; batch *= 2) {
    std::optional<Report> decode = reportOf(batch, 1);
    std::optional<Report> prefill =
        decode && decode->peakBytes <= options.memory ? reportOf(batch, 0) : std::nullopt;
    if (!prefill)
      break;
    int64_t chunks =
        ceilDiv(program.model.length.value_or(prefill->batch.length), prefill->batch.length);
    points.push_back({batch, static_cast<double>(chunks) * prefill->estimate.seconds(),
                      decode->estimate.seconds()});
  }
  return points;
}

} // namespace

Ranking rankPlans(ProgramOptions program, const CompileOptions &options, const PlanOptions &plan) {
  using enum PlanOptions::Size;
  Ranking ranking{options.machine, options.memory.value_or(0)};
  std::optional<Choices> start;
  std::vector<std::string> others = plan.otherFlags;
  if (plan.maximise) {
    Maximiser maximiser(program, options, plan);
    start = maximiser.run();
    ranking.tried = maximiser.tried;
    ranking.limit = plan.maximise == Batch ? Ranking::Limit{"--batch", *program.model.batch}
                                           : Ranking::Limit{"--length", *program.model.length};
    others.insert(others.begin(), {ranking.limit->flag, std::to_string(ranking.limit->size)});
  }

  PlanSearch planner(program, options, plan.mayAccumulate && plan.maximise != Batch);
  std::vector<const Trial *> best = planner.rank(ranking.budget, start, plan.candidates);
  ranking.tried += planner.programsTried();
  auto describe = [&](const Trial *trial) {
    Ranking::Candidate candidate = planner.describe(*trial, /*inFull=*/trial == best.front());
    llvm::append_range(candidate.flags, others);
    return candidate;
  };
  for (const Trial *trial : best)
    if (trial->report->peakBytes <= ranking.budget)
      ranking.candidates.push_back(describe(trial));
  if (ranking.candidates.empty()) {
    ranking.nearest = describe(best.front());
    ranking.limit.reset();
    return ranking;
  }
  if (plan.tokens && best.front()->report->batch.rows == 0)
    throw InputError("--tokens is for a program that takes input_ids");
  ranking.tokens = plan.tokens;
  if (program.model.serving && program.model.serving->chunk == 1 && program.model.isResizable() &&
      !program.model.openInputs())
    ranking.serving = sweepBatches(program, options, best.front()->choices);
  return ranking;
}

} // namespace mw
