// One device's part in a collective, as messages to and from the other members of its group.
#pragma once

#include "sharding/Collective.h"
#include "sharding/Tile.h"

#include <optional>

namespace mw {

/// A point-to-point message: a range of the elements that the sender's tile and the receiver's have
/// in common.
struct PeerMessage {
  int64_t peer;
  Intersection common;
  int64_t first, count;

  /// The chunk of at most `length` elements that starts at element `done`. Its count is negative if
  /// that is past the end.
  PeerMessage chunk(int64_t done, int64_t length) const {
    return {peer, common, first + done, std::min(length, count - done)};
  }
};

/// The offsets in the sender's tile and the receiver's of these elements, if they are contiguous in
/// both.
std::optional<std::pair<int64_t, int64_t>> contiguousOffsets(const Intersection &common,
                                                             int64_t first, int64_t count);

/// Messages that are in flight together. A local copy is listed among the receives only.
struct TransferPhase {
  std::vector<PeerMessage> sends, receives;
  /// Whether the received messages are reduced, and whether the sent ones are read from the target
  /// buffer.
  bool combines = false, forwards = false;
};

/// A reduction is a reduce-scatter: each member receives its part of every partial value, and
/// reduces them in the group's order, as devices in one process do. An all-reduce follows it with
/// an all-gather.
std::vector<TransferPhase> planPhases(const Mesh &mesh, const Collective &collective,
                                      int64_t device);

} // namespace mw
