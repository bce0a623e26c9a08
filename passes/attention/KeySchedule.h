// Which keys meet which queries on each device, and how that follows the mask.
#pragma once

#include "passes/attention/MaskAnalysis.h"
#include "sharding/Indexing.h"

namespace mw {

/// Gives `choice` a halo where that sends fewer keys than its ring, or else stripes where the
/// mask's work depends on data. The forms `halo` and `striped` get theirs in any case. Gives the
/// reason if they cannot.
std::optional<std::string> followMask(AnyAttention op, AttentionChoice &choice);

/// `count` keys from `first` on, of the run that is `distance` before the queries' own. A negative
/// one is after it.
struct HaloPart {
  int64_t distance, first, count;
};

SmallVector<HaloPart> partsOfHalo(Reach reach, int64_t runLength);

/// All of a device's queries meet all keys that it fetches, so each key may count only once. The
/// halo of its run `own` leaves out its run `other`, and so much around that.
inline Reach leftToRun(int64_t other, int64_t own, Reach reach) {
  return other < own ? reach : Reach{};
}

/// The length is cut into stripes, and each *round* deals one to every device. Odd rounds go
/// backwards, so that no device always has the later tokens. Each local shard is a whole number of
/// stripes, of which the last may be short.
struct Striping {
  Striping(AnyAttention op, const AttentionChoice &choice);

  /// The number of the stripe that a device gets in a round. `Index` is as in sharding/Indexing.h.
  template <typename Index>
  Index stripeOf(Index round, Index place) const {
    return round * devices + turnedIn(round, place);
  }
  /// Turns a device's place into its turn within the round, or back.
  template <typename Index>
  Index turnedIn(Index round, Index place) const {
    return select(round % 2 < 1, place, place * -1 + (devices - 1));
  }

  int64_t stripe, devices, shardSize;
  /// Also the number of stripes in a local shard.
  int64_t rounds;
};

class KeySchedule {
public:
  KeySchedule(AnyAttention op, AttentionChoice choice, const Mesh &mesh);

  /// The devices that share the length. A *place* is an index into them.
  const std::vector<int64_t> members;

  /// The kernels that a device runs: one for each device of a ring, or one for its own keys and one
  /// for each part of its halo.
  int64_t steps() const;
  TiledRun queriesOf(int64_t place, int64_t tile) const {
    return runOf(ScoreDim::Query, place, tile);
  }
  /// It leaves out those of a halo that would lie beyond the length's ends.
  SmallVector<TiledRun> keysAt(int64_t place, int64_t step, int64_t tile) const;
  /// The number of keys that a step's kernel is built for.
  int64_t countKeysAt(int64_t step) const;
  /// The device that the first of those keys come from, if there are any.
  std::optional<int64_t> holderAt(int64_t place, int64_t step) const;

private:
  TiledRun runOf(ScoreDim dim, int64_t place, int64_t tile) const;
  int64_t ringPlace(int64_t place, int64_t step) const {
    return (place + std::ssize(members) - step) % std::ssize(members);
  }

  mutable AnyAttention op;
  AttentionChoice choice;
  const Mesh &mesh;
  /// Only with a halo.
  int64_t run = 0, runsOnDevice = 0;
  SmallVector<HaloPart> parts;
};

} // namespace mw
