// One device's part in a collective, as messages to and from the other members of its group.
#pragma once

#include "sharding/Collective.h"
#include "sharding/Tile.h"

#include <optional>

namespace mw::route {

/// Some of the elements that a sender's tile and a receiver's have in common.
struct Parcel {
  int64_t peer;
  Intersection common;
  int64_t first, count;

  /// The same, from `done` elements on and at most `length` long. Its count may be negative.
  Parcel piece(int64_t done, int64_t length) const {
    return {peer, common, first + done, std::min(length, count - done)};
  }
};

/// The offsets in the sender's tile and the receiver's of these elements, if they are one stretch.
std::optional<std::pair<int64_t, int64_t>> contiguousAt(const Intersection &common, int64_t first,
                                                        int64_t count);

/// What a device takes from itself is among its receives only.
struct Phase {
  std::vector<Parcel> sends, receives;
  /// Whether what is received are terms to combine, and whether what is sent is in the target.
  bool combines = false, forwards = false;
};

/// A reduction sends each member its part of every term, and the member combines these in the
/// group's order, as devices in one process do. An all-reduce then sends the parts round.
std::vector<Phase> planPhases(const Mesh &mesh, const Collective &collective, int64_t device);

} // namespace mw::route
