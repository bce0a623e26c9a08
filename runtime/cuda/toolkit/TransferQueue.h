// Queues one GPU's part in each transfer: it packs, exchanges, and unpacks or combines, in rounds.
#pragma once

#include "runtime/TransferPhases.h"
#include "runtime/cuda/ChunkDescriptor.h"
#include "runtime/cuda/Reserve.h"
#include "runtime/cuda/toolkit/GpuTransport.h"

namespace mw::cuda {

/// Reductions are not left to NCCL, whose order of sums follows the topology, and which would add
/// 16-bit floats in their own type. The bytes that are sent are the same.
class TransferQueue {
public:
  TransferQueue(const Executable &executable, int64_t device, Gpu &gpu, CUstream stream,
                std::byte *staging, GpuTransport &transport);

  void queue(size_t transfer, std::byte *source, std::byte *target);

private:
  struct Route {
    std::vector<TransferPhase> phases;
    int64_t width, chunkLength;
    /// For an all-gather that only concatenates the tiles, the bytes of one tile. Otherwise 0.
    int64_t gatheredBytes = 0;
  };

  /// False if the phase has nothing left.
  bool queueRound(size_t transfer, const TransferPhase &phase, int64_t done, std::byte *source,
                  std::byte *target);
  void move(const PeerMessage &message, int64_t width, const std::byte *from, std::byte *to,
            Packed packed);
  void combine(const PeerMessage &message, const Transfer &transfer, const std::byte *terms,
               int64_t stride, int count, std::byte *to);

  const Executable &executable;
  int64_t device;
  CUstream stream;
  std::byte *staging;
  GpuTransport &transport;
  CUfunction mover, combiner;
  std::vector<Route> routes;
};

} // namespace mw::cuda
