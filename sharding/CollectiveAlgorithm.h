// The ways in which GPUs carry out a collective. The compiler chooses one, the cost model prices
// it, and the executable records it.
#pragma once

#include "sharding/Collective.h"

#include <array>

namespace mw {

enum class CollectiveMode : uint8_t {
  Native,  ///< The library sums, in the elements' own type and an order that its topology decides.
  Ordered, ///< Sums are taken from the first member to the last, in at least f32.
};

/// The spellings of `--collectives`, in the order of the enumeration.
constexpr std::array kCollectiveModes{"native", "ordered"};

enum class CollectiveAlgorithm : uint8_t {
  /// Each device sends to each peer directly, in rounds. It can do any collective.
  PointToPoint,
  /// One call of the library, with a kernel before or after it if a tile must be arranged.
  Library,
  /// An all-reduce that the library cannot do: it gathers the terms, and a kernel reduces them.
  GatherAndReduce,
};

inline std::string_view toString(CollectiveAlgorithm algorithm) {
  constexpr std::string_view kNames[] = {"point-to-point", "library", "gather-and-reduce"};
  return kNames[static_cast<size_t>(algorithm)];
}

/// The most bytes that a device sends in one round of point-to-point messages.
constexpr int64_t kMostBytesInRound = 64 << 20;

bool canRun(CollectiveAlgorithm algorithm, const Collective &collective, DType dtype);

CollectiveAlgorithm chooseAlgorithm(const Collective &collective, DType dtype, CollectiveMode mode);

/// Whether one launch of the library can do both collectives.
bool canGroup(CollectiveAlgorithm firstAlgorithm, const Collective &first,
              CollectiveAlgorithm secondAlgorithm, const Collective &second);

/// The bytes of the flat buffers that stand in for the source tile and for the target tile, under
/// an algorithm that calls the library. Each is 0 if the library uses the tile itself. Otherwise
/// one kernel passes between the two.
struct FlatBuffers {
  int64_t source = 0, target = 0;

  static FlatBuffers of(CollectiveAlgorithm algorithm, const Collective &collective, DType dtype);
};

} // namespace mw
