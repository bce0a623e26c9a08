#include "compiler/search/Search.h"

#include "support/Error.h"
#include "support/StatusLine.h"

#include <set>

namespace mw {
namespace {

/// Below this a matmul spends more time on reading its weights than a block saves memory.
constexpr int64_t kSmallestTokenBlock = 32;

std::vector<int64_t> primeFactors(int64_t number) {
  std::vector<int64_t> primes;
  for (int64_t factor = 2; number > 1; ++factor) {
    if (number % factor == 0)
      primes.push_back(factor);
    while (number % factor == 0)
      number /= factor;
  }
  return primes;
}

double secondsOf(const Trial *trial) { return trial->report->estimate.seconds(); }

/// Whether some attention is sharded along its length, and not in this form.
bool couldChangeTo(AttentionForm form, const Report &report) {
  using enum AttentionForm;
  return llvm::any_of(report.attention, [&](const Report::Attention &each) {
    std::optional<AttentionForm> own = parseAttentionForm(each.form);
    return own != form && llvm::is_contained({Ring, Striped, AllGather, Ulysses, Hybrid}, own);
  });
}

class Search {
public:
  Search(Trials &trials, const SearchSpace &space, int64_t budget)
      : trials(trials), given(trials.options()), space(space), budget(budget) {}

  std::vector<const Trial *> run(ArrayRef<Choices> starts) {
    tryAll(starts);
    if (ranked().empty())
      throw InputError(trials.lower(starts.front()).obstacle);
    for (const Trial *last = nullptr; last != best();) {
      last = best();
      tryAll(otherMeshes(last->choices));
      if (last == best())
        tryAll(otherChoices());
      if (last == best())
        fitFasterPrograms();
    }
    // If nothing fits, the report is of the fastest program that has the least peak.
    if (budget > 0 && !fits(*best()) && best()->choices.tokenBlock == kSmallestTokenBlock)
      fitTokenBlock(best()->choices, best()->report->peakBytes);
    return ranked();
  }

private:
  bool fits(const Trial &trial) const { return trial.report && trial.report->peakBytes <= budget; }
  bool choosesRemat() const { return space.remat && !given.remat; }
  bool choosesRules() const { return space.rules && !given.placement.rules; }

  std::vector<const Trial *> ranked() const {
    std::vector<const Trial *> list;
    for (const auto &[choices, trial] : trials.all())
      if (trial.report)
        list.push_back(&trial);
    std::ranges::stable_sort(list, {}, [&](const Trial *each) {
      // Of equal programs, the one that leaves the most to the compiler has the shortest flags.
      return std::tuple(std::max(each->report->peakBytes, budget), secondsOf(each),
                        each->report->peakBytes, each->choices.attention.has_value());
    });
    std::set<Shape> seen;
    std::erase_if(list, [&](const Trial *each) { return !seen.insert(each->choices.mesh).second; });
    return list;
  }

  const Trial *best() const { return ranked().front(); }

  /// A program that takes longer than this cannot become the best by being made leaner.
  double timeToBeat() const {
    std::vector<const Trial *> list = ranked();
    return !list.empty() && fits(*list.front()) ? secondsOf(list.front()) : HUGE_VAL;
  }

  int64_t sizeOf(const Choices &choices, StringRef axis) const {
    size_t index = llvm::find(trials.meshAxes(), axis) - trials.meshAxes().begin();
    return index < choices.mesh.size() ? choices.mesh[index] : 1;
  }

  //===----------------------------------------------------------------------------------------===//
  // Making a program fit
  //===----------------------------------------------------------------------------------------===//

  /// The fewest micro-batches that might fit, among those that leave each device a row.
  int64_t microBatchesFor(const Trial &trial) const {
    const Report &report = *trial.report;
    int64_t now = trial.choices.microBatches, found = now;
    if (!space.microBatches)
      return now;
    int64_t room = budget - report.peakBytes + report.memory.activations;
    int64_t most = space.batch / (sizeOf(trial.choices, "dp") * sizeOf(trial.choices, "fsdp") *
                                  sizeOf(trial.choices, "ep"));
    for (int64_t count = now + 1; count <= most && report.memory.activations / found * now > room;
         ++count)
      found = space.batch % count == 0 ? count : found;
    return found;
  }

  /// Makes the choices leaner in large steps, until they fit or take longer than `bound`.
  void fitCoarsely(Choices choices, double bound, int thread) {
    while (true) {
      const Trial &trial = trials.lower(choices, thread);
      if (!trial.report || fits(trial) || secondsOf(&trial) > bound)
        return;
      choices.microBatches = microBatchesFor(trial);
      if (choices == trial.choices && choosesRules() && !choices.rules && !space.isServing &&
          sizeOf(choices, "sp") > 1)
        choices.rules = "fully-sharded";
      if (choices == trial.choices && choosesRemat())
        choices.remat = Recomputation::Full;
      if (choices == trial.choices)
        return;
    }
  }

  void tryAll(ArrayRef<Choices> list) {
    status.update("planning: " + std::to_string(trials.all().size()) + " programs tried");
    double bound = timeToBeat();
    trials.forEach(
        list, [&](const Choices &choices, int thread) { fitCoarsely(choices, bound, thread); });
  }

  /// The trials on the best mesh that would beat the best if they fitted, and that more
  /// micro-batches cannot help. The fastest is first.
  std::vector<const Trial *> fasterPrograms() const {
    std::vector<const Trial *> list;
    const Choices &leader = best()->choices;
    double bound = timeToBeat();
    // Where the state alone is too large, nothing here will fit, and only the leanest is of
    // interest.
    const Report::Memory &memory = best()->report->memory;
    bool isHopeless = memory.weights + memory.optimizer + memory.kvCache > budget;
    for (const auto &[choices, trial] : trials.all()) {
      if (!trial.report || choices.mesh != leader.mesh || choices.tokenBlock != given.tokenBlock)
        continue;
      if (isHopeless && (choices.remat != leader.remat || choices.rules != leader.rules))
        continue;
      if (secondsOf(&trial) < bound && microBatchesFor(trial) == choices.microBatches)
        list.push_back(&trial);
    }
    std::ranges::stable_sort(list, {}, secondsOf);
    return list;
  }

  /// Bisects for the largest token block whose peak is within `limit`. Smaller ones only take
  /// longer.
  void fitTokenBlock(Choices choices, int64_t limit) {
    auto isWithinLimit = [&](int exponent) {
      choices.tokenBlock = int64_t{1} << exponent;
      const Trial &trial = trials.lower(choices);
      return trial.report && trial.report->peakBytes <= limit;
    };
    int within = llvm::ConstantLog2<kSmallestTokenBlock>();
    auto beyond = static_cast<int>(llvm::Log2_64(given.defaultTokenBlock()));
    if (!isWithinLimit(within))
      return;
    while (beyond - within > 1) {
      int middle = (within + beyond + 1) / 2;
      (isWithinLimit(middle) ? within : beyond) = middle;
    }
  }

  /// Tries the small steps that save memory: a ring, which holds the least of all the forms that
  /// shard the length, and smaller token blocks.
  void fitFasterPrograms() {
    std::vector<Choices> rings;
    for (const Trial *trial : fasterPrograms())
      if (!trial->choices.attention && couldChangeTo(AttentionForm::Ring, *trial->report))
        rings.emplace_back(trial->choices).attention = AttentionForm::Ring;
    tryAll(rings);
    if (given.tokenBlock)
      return;
    for (const Trial *trial : fasterPrograms())
      if (secondsOf(trial) < timeToBeat())
        fitTokenBlock(trial->choices, budget);
  }

  //===----------------------------------------------------------------------------------------===//
  // Neighbours
  //===----------------------------------------------------------------------------------------===//

  /// Micro-batches are found again for each change, since fewer are always faster.
  Choices afresh(Choices choices) const {
    if (space.microBatches)
      choices.microBatches = 1;
    return choices;
  }

  std::vector<Choices> otherMeshes(const Choices &around) const {
    if (given.placement.mesh)
      return {};
    std::vector<Choices> list;
    for (size_t from = 0; from < around.mesh.size(); ++from) {
      for (int64_t prime : primeFactors(around.mesh[from])) {
        for (size_t to = 0; to < around.mesh.size(); ++to) {
          Choices next = afresh(around);
          next.mesh[from] /= prime;
          next.mesh[to] *= prime;
          if (to != from)
            list.push_back(next);
        }
      }
    }
    return list;
  }

  void addOtherPoliciesAndRules(const Choices &around, std::vector<Choices> &list) const {
    for (size_t policy = 0; choosesRemat() && policy < kRecomputations.size(); ++policy)
      list.emplace_back(around).remat = static_cast<Recomputation>(policy);
    if (choosesRules() && space.isServing)
      for (const char *preset : {"weight-stationary-1d", "weight-gathered", "batch-attention"})
        list.emplace_back(around).rules = preset;
    else if (choosesRules() && sizeOf(around, "tp") > 1)
      list.emplace_back(around).rules = "megatron";
  }

  std::vector<Choices> otherChoices() const {
    std::vector<const Trial *> leaders = ranked();
    const Report &report = *leaders.front()->report;
    // A small token block is found again for each change, as micro-batches are.
    Choices around = afresh(leaders.front()->choices);
    bool hasSmallBlock = report.tokenBlock < given.defaultTokenBlock();
    if (hasSmallBlock)
      around.tokenBlock = given.tokenBlock;

    std::vector<Choices> list{around};
    addOtherPoliciesAndRules(around, list);
    for (AttentionForm form : space.attention)
      if (!given.attention && couldChangeTo(form, report))
        list.emplace_back(around).attention = form;
    if (space.largerTokenBlocks && !given.tokenBlock && !hasSmallBlock && fits(*leaders.front()) &&
        !report.blocks.empty())
      list.emplace_back(around).tokenBlock = 4 * report.tokenBlock;
    // With other rules or another policy, the second mesh may pass the first.
    if (leaders.size() > 1)
      addOtherPoliciesAndRules(afresh(leaders[1]->choices), list);
    return list;
  }

  Trials &trials;
  const CompileOptions &given;
  const SearchSpace &space;
  int64_t budget;
  StatusLine status{"planning"};
};

} // namespace

Choices defaultChoices(const CompileOptions &options, const SearchSpace &space) {
  return {.rules = options.placement.rules,
          .attention = options.attention,
          .remat = space.remat ? options.remat.value_or(Recomputation::None) : options.remat,
          .tokenBlock = options.tokenBlock};
}

std::vector<const Trial *> search(Trials &trials, const SearchSpace &space, int64_t budget,
                                  ArrayRef<Choices> starts) {
  return Search(trials, space, budget).run(starts);
}

} // namespace mw
