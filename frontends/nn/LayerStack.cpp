#include "frontends/nn/LayerStack.h"

namespace mw {

namespace {

struct LayerRun {
  size_t kind;
  int64_t count;

  bool operator==(const LayerRun &) const = default;
};

struct LayerPattern {
  std::vector<LayerRun> runs;
  int64_t repeats;
};

} // namespace

/// The most runs in a pattern. It bounds the search.
constexpr size_t kLongestPattern = 16;

static std::vector<LayerRun> findRuns(ArrayRef<size_t> order) {
  std::vector<LayerRun> runs;
  for (size_t kind : order) {
    if (runs.empty() || runs.back().kind != kind)
      runs.push_back({kind, 0});
    ++runs.back().count;
  }
  return runs;
}

/// The repeating pattern that covers the most of the start of `runs`, or else the first run alone.
static LayerPattern leadingPattern(ArrayRef<LayerRun> runs) {
  size_t period = 1, covered = 1;
  for (size_t size = 2; size <= kLongestPattern; ++size) {
    size_t end = size;
    while (end + size <= runs.size() && runs.slice(end, size) == runs.take_front(size))
      end += size;
    if (end > size && end > covered) {
      period = size;
      covered = end;
    }
  }
  return {runs.take_front(period).vec(), static_cast<int64_t>(covered / period)};
}

static std::vector<LayerPattern> findPatterns(ArrayRef<size_t> order) {
  std::vector<LayerRun> runs = findRuns(order);
  std::vector<LayerPattern> patterns;
  for (ArrayRef<LayerRun> rest = runs; !rest.empty();) {
    const LayerPattern &pattern = patterns.emplace_back(leadingPattern(rest));
    rest = rest.drop_front(pattern.runs.size() * pattern.repeats);
  }
  return patterns;
}

Value LayerStack::operator()(ModelBuilder &b, Value x) const {
  ModelBuilder::Scope scope = b.enter(name);
  auto buildRuns = [&](ArrayRef<LayerRun> runs, int64_t first, Value carried) {
    for (const LayerRun &run : runs) {
      carried = b.repeat({first, run.count, 1}, carried, [&](Value input) {
        ModelBuilder::Scope layer = b.enter(b.layerIndex());
        return kinds[run.kind](b, input);
      });
      first += run.count;
    }
    return carried;
  };

  int64_t first = 0;
  for (const LayerPattern &pattern : findPatterns(order)) {
    int64_t period = 0;
    for (const LayerRun &run : pattern.runs)
      period += run.count;
    if (pattern.repeats == 1)
      x = buildRuns(pattern.runs, first, x);
    else
      x = b.repeat({first, pattern.repeats, period}, x,
                   [&](Value input) { return buildRuns(pattern.runs, 0, input); });
    first += pattern.repeats * period;
  }
  return x;
}

void LayerStack::shorten(int64_t tripCount) {
  for (const LayerPattern &pattern : findPatterns(std::exchange(order, {})))
    for (int64_t repeat = 0; repeat < std::min(pattern.repeats, tripCount); ++repeat)
      for (const LayerRun &run : pattern.runs)
        order.insert(order.end(), std::min(run.count, tripCount), run.kind);
}

} // namespace mw
