#include "compiler/search/Search.h"

#include "support/Error.h"
#include "support/StatusLine.h"

namespace mw {
namespace {

/// A mesh that takes so many times as long as the best is not worth tuning, or listing.
constexpr double kHopeless = 2;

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
  Search(Trials &trials, const SearchSpace &space, int64_t budget)
      : trials(trials), space(space), budget(budget) {}

  std::vector<const Trial *> run(ArrayRef<Choices> starts, size_t count) {
    for (const Choices &start : starts)
      addStart(start.mesh, start);
    runStarts();
    if (ranked().empty())
      throw InputError(tuners.at(starts.front().mesh).obstacle());
    // The neighbours start from the leader's choices, so those are tuned first.
    for (const Trial *last = nullptr; std::exchange(last, leader()) != leader();) {
      tuneFirst(3);
      addNeighbours(*leader());
      runStarts();
      if (last == leader())
        tuneFirst(count);
    }
    std::vector<const Trial *> list;
    for (Tuner *tuner : contenders(count))
      list.push_back(tuner->best());
    return list;
  }

private:
  std::vector<Tuner *> ranked() {
    std::vector<Tuner *> list;
    for (auto &[mesh, tuner] : tuners)
      if (tuner.best())
        list.push_back(&tuner);
    std::ranges::stable_sort(list, [&](Tuner *one, Tuner *other) {
      return isBetter(*one->best(), *other->best(), budget);
    });
    return list;
  }

  const Trial *leader() { return ranked().front()->best(); }

  double hopelessTime() {
    std::vector<Tuner *> list = ranked();
    return !list.empty() && list.front()->fits() ? kHopeless * leader()->report->estimate.seconds()
                                                 : HUGE_VAL;
  }

  /// If nothing fits, only the leanest is of interest.
  std::vector<Tuner *> contenders(size_t count) {
    std::vector<Tuner *> list = ranked();
    double bound = hopelessTime();
    auto end = std::find_if(list.begin() + 1, list.end(), [&](Tuner *each) {
      return !each->fits() || each->best()->report->estimate.seconds() > bound;
    });
    list.resize(std::min<size_t>(end - list.begin(), count));
    return list;
  }

  void tuneFirst(size_t count) {
    std::vector<Tuner *> list = contenders(count);
    std::erase_if(list, std::mem_fn(&Tuner::isTuned));
    showProgress();
    trials.forEach(std::ssize(list), [&](int64_t index, int thread) { list[index]->tune(thread); });
  }

  void addStart(const Shape &mesh, const Choices &like) {
    Tuner &tuner = tuners.try_emplace(mesh, trials, space, budget, mesh).first->second;
    std::erase_if(pending, [&](const auto &each) { return each.first == &tuner; });
    pending.emplace_back(&tuner, like);
  }

  void runStarts() {
    showProgress();
    double bound = hopelessTime();
    trials.forEach(std::ssize(pending), [&](int64_t index, int thread) {
      pending[index].first->start(pending[index].second, bound, thread);
    });
    pending.clear();
  }

  /// Whether some devices would idle, or the weights and their state could not fit however they are
  /// sharded.
  bool isHopeless(const Shape &mesh, const Trial &leader) {
    auto sizeOf = [&](const char *axis) { return trials.sizeOf(mesh, axis); };
    if (sizeOf(kStageAxis) > space.layers || sizeOf(kExpertMeshAxis) > space.experts)
      return true;
    if (leader.report->peakBytes > budget || !space.microBatches)
      return false;
    const Report::Memory &memory = leader.report->memory;
    int64_t state = (memory.weights + memory.optimizer) / trials.sizeOf(leader.choices.mesh, "dp") *
                    sizeOf("dp");
    return sizeOf("dp") * sizeOf("fsdp") * sizeOf(kExpertMeshAxis) >= 2 * space.batch ||
           state > budget * sizeOf("sp");
  }

  void addNeighbours(const Trial &around) {
    const Shape &mesh = around.choices.mesh;
    Choices like = around.choices;
    like.attention = trials.options().attention;
    like.tokenBlock = budget == 0 ? like.tokenBlock : trials.options().tokenBlock;
    for (size_t from = 0; !trials.options().placement.mesh && from < mesh.size(); ++from) {
      for (int64_t prime : primeFactors(mesh[from])) {
        for (size_t to = 0; to < mesh.size(); ++to) {
          Shape next = mesh;
          next[from] /= prime;
          next[to] *= prime;
          auto known = tuners.find(next);
          if ((known == tuners.end() || !known->second.best() || !known->second.isTuned()) &&
              !isHopeless(next, around))
            addStart(next, like);
        }
      }
    }
  }

  void showProgress() {
    status.update("planning: " + std::to_string(trials.all().size()) + " programs tried");
  }

  Trials &trials;
  const SearchSpace &space;
  int64_t budget;
  std::map<Shape, Tuner> tuners;
  /// Each tuner is here at most once, with the choices that it is to start from.
  std::vector<std::pair<Tuner *, Choices>> pending;
  StatusLine status{"planning"};
};

} // namespace

std::vector<const Trial *> search(Trials &trials, const SearchSpace &space, int64_t budget,
                                  ArrayRef<Choices> starts, size_t count) {
  return Search(trials, space, budget).run(starts, count);
}

} // namespace mw
