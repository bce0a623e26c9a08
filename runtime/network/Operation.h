// Carries out one device's phases of a transfer over a network.
#pragma once

#include "runtime/Executable.h"
#include "runtime/Phases.h"
#include "runtime/network/Processes.h"
#include "sharding/Tile.h"

#include <deque>

namespace mw {

/// It goes in rounds. Each posts a piece of every message, so no order of sends and receives can
/// deadlock, and what has to be staged stays small. Contiguous pieces are not staged at all.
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
  using Message = route::Parcel;

  /// The part of a message that one round moves.
  struct Piece {
    const Message *message;
    int64_t first, count;
    std::optional<Network::Request> request;
    std::unique_ptr<std::byte[]> staged;
    /// Where its elements follow each other.
    const std::byte *data = nullptr;
  };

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
  std::vector<route::Phase> phases;

  const std::byte *source = nullptr;
  std::byte *target = nullptr;
  size_t phase = SIZE_MAX;
  int64_t round = 0;
  std::deque<Piece> sending, receiving;
};

} // namespace mw
