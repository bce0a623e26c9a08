// Carries out one device's phases of a transfer over a network.
#pragma once

#include "runtime/Executable.h"
#include "runtime/TransferPhases.h"
#include "runtime/network/Processes.h"
#include "sharding/Tile.h"

#include <deque>

namespace mw {

/// Each round posts one chunk of every message, so no order of sends and receives can deadlock, and
/// the staging buffers stay small. Contiguous chunks are not staged.
class NetworkTransfer {
public:
  /// The transfer owns the `tagsNeeded` tags from `firstTag` on.
  NetworkTransfer(const Processes &processes, const Mesh &mesh, const Transfer &transfer,
                  int64_t device, int64_t firstTag);
  static int64_t tagsNeeded(const Processes &processes, const Mesh &mesh);

  void start(const std::byte *source, std::byte *target);
  /// Makes progress without blocking, and returns whether the transfer is complete.
  bool advance();
  /// "device 0 still waits for device 2 (process 1) in the all-gather at ...".
  std::string describe() const;

private:
  /// The part of a message that one round moves.
  struct Chunk {
    const PeerMessage *message;
    int64_t first, count;
    std::optional<Network::Request> request;
    std::unique_ptr<std::byte[]> staged;
    /// The chunk's elements, packed.
    const std::byte *data = nullptr;
  };

  bool postRound();
  void postSend(Chunk &chunk, const std::byte *from);
  void postReceive(Chunk &chunk);
  void finishRound();
  std::optional<std::pair<int64_t, int64_t>> contiguousAt(const Chunk &chunk) const;
  int tag(int64_t sender, int64_t receiver) const;
  int holderOf(int64_t member) const { return processes.holderOf(member, mesh.deviceCount()); }

  const Processes &processes;
  const Mesh &mesh;
  const Transfer &transfer;
  int64_t device, firstTag, width, chunkLength;
  std::vector<TransferPhase> phases;

  const std::byte *source = nullptr;
  std::byte *target = nullptr;
  size_t phase = SIZE_MAX;
  int64_t round = 0;
  std::deque<Chunk> sending, receiving;
};

} // namespace mw
