#include "jobs/plan/Search.h"

#include "compiler/Lowering.h"
#include "passes/differentiate/Recomputation.h"
#include "sharding/Parse.h"
#include "support/Activity.h"
#include "support/Error.h"

#include <set>

namespace mw {
namespace {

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

class Search {
public:
  Search(Trials &trials, int64_t budget, bool mayAccumulate)
      : trials(trials), given(trials.options()), model(trials.program().model), budget(budget),
        mayAccumulate(mayAccumulate && trials.program().step) {}

  std::vector<const Trial *> run(const std::optional<Choices> &start) {
    std::vector<Choices> first = seeds();
    if (start)
      first.push_back(*start);
    tryAll(first);
    if (ranked().empty())
      throw InputError(trials.lower(first.front()).obstacle);
    for (const Trial *last = nullptr; last != ranked().front();) {
      last = ranked().front();
      tryAll(otherMeshes(last->choices));
      if (last == ranked().front())
        tryAll(otherChoices(ranked()));
    }
    return ranked();
  }

private:
  static double secondsOf(const Trial &trial) { return trial.report->estimate.seconds(); }
  bool fits(const Trial &trial) const { return trial.report->peakBytes <= budget; }
  bool choosesRemat() const {
    return given.remat == "auto" && (model.gradients || trials.program().step);
  }

  std::vector<const Trial *> ranked() const {
    std::vector<const Trial *> list;
    for (const auto &[choices, trial] : trials.all())
      if (trial.report)
        list.push_back(&trial);
    std::ranges::stable_sort(list, {}, [&](const Trial *each) {
      // Of equal programs, the one that leaves the most to the compiler has the shortest flags.
      const Choices &choices = each->choices;
      return std::tuple(std::max(each->report->peakBytes, budget), secondsOf(*each),
                        each->report->peakBytes, choices.attention != "auto");
    });
    std::set<Shape> seen;
    std::erase_if(list, [&](const Trial *each) { return !seen.insert(each->choices.mesh).second; });
    return list;
  }

  int64_t sizeOf(const Choices &choices, StringRef axis) const {
    size_t index = llvm::find(trials.axes(), axis) - trials.axes().begin();
    return index < choices.mesh.size() ? choices.mesh[index] : 1;
  }

  /// The fewest micro-batches that might fit, among those that leave each device a row.
  int64_t microBatchesFor(const Trial &trial) const {
    const Report &report = *trial.report;
    int64_t batch = model.batch.value_or(1), now = trial.choices.accumulate, found = now;
    int64_t room = budget - report.peakBytes + report.memory.activations;
    int64_t most = batch / (sizeOf(trial.choices, "dp") * sizeOf(trial.choices, "fsdp"));
    for (int64_t count = now + 1; count <= most && report.memory.activations / found * now > room;
         ++count)
      found = batch % count == 0 ? count : found;
    return found;
  }

  /// Makes the choices leaner, and so slower, until they fit or take longer than `bound`.
  void fit(Choices choices, double bound, int thread) {
    while (true) {
      const Trial &trial = trials.lower(choices, thread);
      if (!trial.report || fits(trial) || secondsOf(trial) > bound)
        return;
      if (mayAccumulate)
        choices.accumulate = microBatchesFor(trial);
      if (choices == trial.choices && !choices.rules && !model.serving && sizeOf(choices, "sp") > 1)
        choices.rules = "fully-sharded";
      if (choices == trial.choices && choosesRemat())
        choices.remat = "full";
      if (choices == trial.choices)
        return;
    }
  }

  void tryAll(const std::vector<Choices> &list) {
    activity.update("planning: " + std::to_string(trials.all().size()) + " programs tried");
    std::vector<const Trial *> best = ranked();
    double bound = !best.empty() && fits(*best.front()) ? secondsOf(*best.front()) : HUGE_VAL;
    trials.forEach(list, [&](const Choices &choices, int thread) { fit(choices, bound, thread); });
  }

  /// All devices on each axis, and the usual mixes: tp within a host, rows next, and then the
  /// length.
  std::vector<Choices> seeds() const {
    const std::optional<StepOptions> &step = trials.program().step;
    Choices plain{{},
                  given.placement.rules,
                  given.attention,
                  choosesRemat() ? "none" : given.remat,
                  given.tokenBlock,
                  step ? step->accumulate : 1};
    int64_t devices = given.placement.devices.value_or(1);
    std::set<Shape> meshes;
    if (given.placement.mesh) {
      Mesh mesh = parseMesh(*given.placement.mesh, given.placement.devices);
      for (const Mesh::Dimension &dimension : mesh.dimensions())
        plain.mesh.push_back(dimension.size);
      return {plain};
    }
    for (size_t axis = 0; axis < trials.axes().size(); ++axis) {
      Shape mesh(trials.axes().size(), 1);
      mesh[axis] = devices;
      meshes.insert(mesh);
    }
    if (trials.axes().size() == 4) {
      for (int64_t tp :
           {int64_t{1}, std::gcd(devices, std::min<int64_t>(given.machine.devicesPerHost, 8))}) {
        int64_t rows = std::gcd(devices / tp, model.batch.value_or(1));
        meshes.insert({{1, rows, devices / tp / rows, tp}, {rows, 1, devices / tp / rows, tp}});
      }
    }
    std::vector<Choices> list;
    for (const Shape &mesh : meshes)
      list.emplace_back(plain).mesh = mesh;
    return list;
  }

  /// Micro-batches are found again for each change, since fewer are always faster.
  Choices afresh(Choices choices) const {
    choices.accumulate = mayAccumulate ? 1 : choices.accumulate;
    return choices;
  }

  std::vector<Choices> otherMeshes(const Choices &around) const {
    std::vector<Choices> list;
    for (size_t from = 0; from < around.mesh.size() && !given.placement.mesh; ++from) {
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

  /// The runner-up gets its turn at rules and recomputation, with which it may pass the first.
  std::vector<Choices> otherChoices(ArrayRef<const Trial *> best) const {
    std::vector<Choices> list;
    for (const Trial *trial : best.take_front(2)) {
      auto vary = [&](auto Choices::*choice, const auto &values) {
        for (const auto &value : values)
          list.emplace_back(afresh(trial->choices)).*choice = value;
      };
      if (choosesRemat())
        vary(&Choices::remat,
             std::vector<std::string>(kRecomputations.begin(), kRecomputations.end()));
      if (!given.placement.rules && model.serving)
        vary(&Choices::rules,
             std::array{"weight-stationary-1d", "weight-gathered", "batch-attention"});
      else if (!given.placement.rules && sizeOf(trial->choices, "tp") > 1)
        vary(&Choices::rules, std::array{"megatron"});
      if (trial != best.front())
        break;

      const Report &report = *trial->report;
      if (given.attention == "auto" && !report.attention.empty() &&
          report.attention.front().form != "blockwise" &&
          report.attention.front().form != "split-kv")
        vary(&Choices::attention, std::array{"ring", "all-gather", "ulysses", "hybrid"});
      if (!given.tokenBlock && !fits(*trial))
        vary(&Choices::tokenBlock, std::array{std::max<int64_t>(report.tokenBlock / 4, 32)});
      else if (!given.tokenBlock && !report.blocks.empty())
        vary(&Choices::tokenBlock, std::array{4 * report.tokenBlock});
    }
    return list;
  }

  Trials &trials;
  const CompileOptions &given;
  const ModelOptions &model;
  int64_t budget;
  bool mayAccumulate;
  Activity activity{"planning"};
};

} // namespace

std::vector<const Trial *> search(Trials &trials, int64_t budget, bool mayAccumulate,
                                  const std::optional<Choices> &start) {
  return Search(trials, budget, mayAccumulate).run(start);
}

} // namespace mw
