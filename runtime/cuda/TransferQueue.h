// Turns one GPU's part in each transfer into operations on a stream.
#pragma once

#include "runtime/cuda/Reserve.h"
#include "runtime/cuda/TransferStream.h"

namespace mw::cuda {

struct StartedTransfer {
  size_t number;
  GpuAddress source, target;
};

class TransferQueue {
public:
  /// `staging` has `Reserve::stagingBytes`.
  TransferQueue(const Executable &executable, int64_t device, GpuAddress staging,
                TransferStream &stream);

  /// Queues one transfer, or several that the executable groups.
  void queue(std::span<const StartedTransfer> group);

private:
  /// What is known of a transfer before it starts.
  struct Route {
    std::vector<Axis> axes;
    int64_t width;
    // For point-to-point messages.
    std::vector<TransferPhase> phases;
    int64_t chunkLength = 0;
    // For the library.
    FlatBuffers flat;
    std::optional<Arrangement> source, target;
  };

  void queueLibraryCalls(std::span<const StartedTransfer> group);
  void queueAllToAll(const Route &route, GpuAddress source, GpuAddress target);
  void queueMessages(const StartedTransfer &started);
  /// Packs, exchanges, and unpacks or combines a chunk of each message, from element `done` on.
  /// False if the phase has nothing left.
  bool queueRound(size_t transfer, const TransferPhase &phase, int64_t done, GpuAddress source,
                  GpuAddress target);

  const Executable &executable;
  int64_t device;
  GpuAddress staging;
  TransferStream &stream;
  std::vector<Route> routes;
};

/// The launches that `device` makes when each transfer starts. A group's count for its last.
std::vector<int64_t> launchesByTransfer(const Executable &executable, int64_t device);

} // namespace mw::cuda
