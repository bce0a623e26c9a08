#include "passes/attention/KeySchedule.h"

namespace mw {

/// Each part of a halo is a kernel and a transfer of its own in the program.
constexpr int64_t kMostHaloParts = 64;
/// A stripe is as long as a tile of keys, so that tiles are skipped as on one device. It is shorter
/// if there would be too few rounds.
constexpr int64_t kLongestStripe = 128, kShortestStripe = 16, kFewestRounds = 2;

SmallVector<HaloPart> partsOfHalo(Reach reach, int64_t runLength) {
  SmallVector<HaloPart> parts;
  for (int64_t distance = 1, left = reach.back; left > 0; ++distance, left -= runLength)
    parts.push_back({distance, std::max<int64_t>(runLength - left, 0), std::min(left, runLength)});
  for (int64_t distance = -1, left = reach.ahead; left > 0; --distance, left -= runLength)
    parts.push_back({distance, 0, std::min(left, runLength)});
  return parts;
}

/// Both a halo and stripes count on positions that follow from a token's place in its shard.
static std::optional<std::string> findIrregularity(AnyAttention op, const Splits &splits) {
  if (op.getSize(ScoreDim::Query) != op.getSize(ScoreDim::Key))
    return "its queries and its keys have different lengths";
  if (!isPaddedOnlyAtEnd(op.getSize(ScoreDim::Key), splits))
    return "its length does not divide among several mesh axes";
  return std::nullopt;
}

static std::optional<Reach> findHalo(AnyAttention op, const AttentionChoice &choice) {
  const Splits &splits = choice[ScoreDim::Key];
  int64_t length = op.getSize(ScoreDim::Key), run = runLength(length, splits);
  // A ring sends all other devices' keys, where a halo sends its reach for each run.
  int64_t likeRing = (groupSize(axesOf(splits)) - 1) * run, limit = kMostHaloParts * run;
  if (choice.form != AttentionForm::Halo)
    limit = std::min(limit, likeRing - 1);
  std::optional<Reach> reach = findReach(op, run, limit);
  return reach && reach->back + reach->ahead <= limit ? reach : std::nullopt;
}

std::optional<std::string> followMask(AnyAttention op, AttentionChoice &choice) {
  using enum AttentionForm;
  choice.halo.reset();
  choice.stripe = 0;
  Splits queries = choice[ScoreDim::Query];
  if (queries.empty() || choice.form == Standard)
    return std::nullopt;
  if (std::optional<std::string> why = findIrregularity(op, queries))
    return choice.form == Halo || choice.form == Striped ? why : std::nullopt;

  if (choice.isRing() && choice.form != Striped) {
    choice.halo = findHalo(op, choice);
    if (choice.halo)
      return std::nullopt;
  }
  if (choice.form == Halo)
    return llvm::formatv("its mask reaches over more than {0} shards", kMostHaloParts);

  Splits contiguous = splitsOver(axesOf(queries));
  int64_t length = op.getSize(ScoreDim::Query), longest = std::min(choice.block, kLongestStripe);
  int64_t stripe = std::min(longest, localSize(length, contiguous) /
                                         (kFewestRounds * groupSize(axesOf(queries))));
  if (std::optional<std::string> why = findIrregularity(op, contiguous))
    return choice.form == Striped ? why : std::nullopt;
  if (choice.form != Striped &&
      (!comparesTokens(op) || stripe < std::min(longest, kShortestStripe)))
    return std::nullopt;
  choice.stripe = std::max<int64_t>(stripe, 1);
  if (choice.isRing())
    choice[ScoreDim::Key] = contiguous;
  choice[ScoreDim::Query] = contiguous;
  return std::nullopt;
}

Striping::Striping(AnyAttention op, const AttentionChoice &choice)
    : stripe(choice.stripe), devices(groupSize(axesOf(choice[ScoreDim::Query]))),
      shardSize(localSize(op.getSize(ScoreDim::Query), choice[ScoreDim::Query])),
      rounds(ceilDiv(shardSize, stripe)) {}

KeySchedule::KeySchedule(AnyAttention op, AttentionChoice given, const Mesh &mesh)
    : members(mesh.group(
          0, axesOf(given[given[ScoreDim::Query].empty() ? ScoreDim::Key : ScoreDim::Query]))),
      op(op), choice(std::move(given)), mesh(mesh) {
  if (!choice.halo)
    return;
  run = runLength(op.getSize(ScoreDim::Key), choice[ScoreDim::Key]);
  runsOnDevice = localSize(op.getSize(ScoreDim::Key), choice[ScoreDim::Key]) / run;
  parts = partsOfHalo(*choice.halo, run);
}

int64_t KeySchedule::steps() const {
  if (choice.halo)
    return 1 + std::ssize(parts);
  return choice.isRing() ? std::ssize(members) : 1;
}

TiledRun KeySchedule::runOf(ScoreDim dim, int64_t place, int64_t tile) const {
  int64_t size = op.getSize(dim);
  if (choice.stripe == 0 || choice[dim].empty())
    return {localSize(size, choice[dim]), tile, [this, dim, size, place](int64_t index) {
              return globalIndex(mesh, size, choice[dim], members[place], index);
            }};
  Striping all(op, choice);
  return {all.rounds * all.stripe, tile, [=](int64_t index) {
            int64_t stripe = all.stripeOf(index / all.stripe, place);
            int64_t inShard =
                std::min(stripe % all.rounds * all.stripe + index % all.stripe, all.shardSize - 1);
            return std::min(stripe / all.rounds * all.shardSize + inShard, size);
          }};
}

SmallVector<TiledRun> KeySchedule::keysAt(int64_t place, int64_t step, int64_t tile) const {
  if (!choice.halo || step == 0)
    return {runOf(ScoreDim::Key, ringPlace(place, step), tile)};
  const HaloPart &part = parts[step - 1];
  int64_t size = op.getSize(ScoreDim::Key), total = runsOnDevice * std::ssize(members);
  SmallVector<TiledRun> all;
  auto startOf = [&](int64_t index) {
    return run * globalIndex(mesh, total, choice[ScoreDim::Key], members[place], index);
  };
  for (int64_t own : llvm::seq(runsOnDevice)) {
    int64_t first = startOf(own) - part.distance * run + part.first,
            end = std::min(first + part.count, size);
    for (int64_t other : llvm::seq(runsOnDevice)) {
      auto [back, ahead] = leftToRun(other, own, *choice.halo);
      int64_t from = startOf(other) - back, to = startOf(other) + run + ahead;
      if (from <= first)
        first = std::max(first, to);
      else
        end = std::min(end, from);
    }
    if (first >= 0 && first < end)
      all.push_back({end - first, tile, [=](int64_t key) { return first + key; }});
  }
  return all;
}

int64_t KeySchedule::countKeysAt(int64_t step) const {
  return choice.halo && step > 0 ? runsOnDevice * parts[step - 1].count
                                 : runOf(ScoreDim::Key, 0, 1).size;
}

std::optional<int64_t> KeySchedule::holderAt(int64_t place, int64_t step) const {
  if (!choice.halo || step == 0)
    return members[ringPlace(place, step)];
  for (const TiledRun &keys : keysAt(place, step, 1))
    for (int64_t member : members)
      if (localIndex(mesh, op.getSize(ScoreDim::Key), choice[ScoreDim::Key], member,
                     keys.position(0)) >= 0)
        return member;
  return std::nullopt;
}

} // namespace mw
