// One device's part in a transfer, as messages to and from the other members of its group.
#pragma once

#include "runtime/Executable.h"
#include "runtime/network/Processes.h"
#include "sharding/Tile.h"

#include <deque>

namespace mw {

/// It goes in rounds. Each posts a piece of every message, so no order of sends and receives can
/// deadlock, and what has to be staged stays small. Contiguous pieces are not staged at all.
///
/// A reduction sends each member its part of every term, and the member combines these in the
/// group's order, as devices in one process do. An all-reduce then sends the parts round.
class Operation {
public:
  /// `firstTag` begins the `tagsNeeded` that are this transfer's own.
  Operation(const Processes &processes, const Mesh &mesh, const Transfer &transfer, int64_t device,
            int64_t firstTag);
  static int64_t tagsNeeded(const Processes &processes, const Mesh &mesh);

  void start(const std::byte *source, std::byte *target);
  /// Does what can be done now, and says whether that was all.
  bool advance();
  /// "device 0 still waits for device 2 (process 1) in the all-gather at ...".
  std::string describe() const;

private:
  /// Some of the elements that a sender's tile and a receiver's have in common.
  struct Message {
    int64_t peer;
    Intersection common;
    int64_t first, count;
  };
  struct Phase {
    std::vector<Message> sends, receives;
    /// Whether what is received are terms to combine, and whether what is sent is in the target.
    bool combines = false, forwards = false;
  };
  /// The part of a message that one round moves.
  struct Piece {
    const Message *message;
    int64_t first, count;
    std::optional<Network::Request> request;
    std::unique_ptr<std::byte[]> staged;
    /// Where its elements follow each other.
    const std::byte *data = nullptr;
  };

  void planReduction(const std::vector<int64_t> &members);
  bool postRound();
  void postSend(Piece &piece, const std::byte *from);
  void postReceive(Piece &piece);
  void finishRound();
  std::optional<std::pair<int64_t, int64_t>> contiguousAt(const Piece &piece) const;
  int tag(int64_t sender, int64_t receiver) const;
  int holderOf(int64_t member) const { return processes.holderOf(member, mesh.deviceCount()); }

  const Processes &processes;
  const Mesh &mesh;
  const Transfer &transfer;
  int64_t device, firstTag, width, pieceLength;
  std::vector<Phase> phases;

  const std::byte *source = nullptr;
  std::byte *target = nullptr;
  size_t phase = SIZE_MAX;
  int64_t round = 0;
  std::deque<Piece> sending, receiving;
};

} // namespace mw
