#include "passes/attention/MaskDescription.h"

#include "passes/attention/MaskAnalysis.h"

#include <ranges>

namespace mw {

/// If query i sees a band around key i + lead: its description.
static std::optional<std::string> describeBand(AnyAttention op, int64_t lead) {
  constexpr int64_t kSamples = 8;
  int64_t queries = op.getSize(ScoreDim::Query), keys = op.getSize(ScoreDim::Key);
  int64_t last = std::min(queries, keys - lead) - 1;
  auto reach = [&](int64_t query, int64_t direction, int64_t room) {
    auto steps = std::views::iota(int64_t{1}, room + 1);
    auto isSeen = [&](int64_t step) { return maySee(op, query, query + lead + direction * step); };
    return std::ranges::partition_point(steps, isSeen) - steps.begin();
  };
  int64_t roomBehind = last + lead, roomAhead = keys - 1 - lead;
  int64_t behind = reach(last, -1, roomBehind), ahead = reach(0, 1, roomAhead);

  for (int64_t sample = 0; sample <= kSamples; ++sample) {
    int64_t query = last * sample / kSamples, at = query + lead;
    SmallVector<int64_t> probes{at, at - behind, at - behind - 1, at + ahead, at + ahead + 1};
    for (int64_t other = 0; other <= kSamples; ++other)
      probes.push_back((keys - 1) * other / kSamples);
    for (int64_t key : probes)
      if (key >= 0 && key < keys &&
          maySee(op, query, key) != (key >= at - behind && key <= at + ahead))
        return std::nullopt;
  }

  SmallVector<std::string> parts;
  if (ahead == 0 && roomAhead > 0)
    parts.push_back(lead == keys - queries ? "causal" : "causal from the first key");
  else if (ahead < roomAhead)
    parts.push_back(llvm::formatv("{0} keys ahead", ahead));
  if (behind < roomBehind)
    parts.push_back(llvm::formatv("window {0}", behind + 1));
  return llvm::join(parts, ", ");
}

std::string describeMask(AnyAttention op) {
  if (op.getMask().empty())
    return "none";
  int64_t lead = op.getSize(ScoreDim::Key) - op.getSize(ScoreDim::Query);
  std::optional<std::string> shape = lead >= 0 ? describeBand(op, lead) : std::nullopt;
  if (!shape && lead != 0)
    shape = describeBand(op, 0);
  if (!shape)
    shape = llvm::formatv("custom, leaving about {0:f0}% of the scores",
                          100 * unmaskedFractions(op, 1).front());

  SmallVector<std::string> operands;
  for (auto [argument, letters] : llvm::zip(op.getMask().getArguments(), op.getExtraDims()))
    if (!argument.use_empty())
      operands.push_back("[" + cast<StringAttr>(letters).str() + "]");
  if (operands.empty())
    return shape->empty() ? "none" : *shape;
  return (shape->empty() ? "" : *shape + ", and ") + "by the values of " +
         llvm::join(operands, " ");
}

} // namespace mw
