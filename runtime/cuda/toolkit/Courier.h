// Queues one GPU's part in each transfer: it packs, exchanges, and unpacks or combines, in rounds.
#pragma once

#include "runtime/Phases.h"
#include "runtime/cuda/Piece.h"
#include "runtime/cuda/Reserve.h"
#include "runtime/cuda/toolkit/Links.h"

namespace mw::cuda {

/// Reductions are not left to NCCL, whose order of sums follows the topology, and which would add
/// 16-bit floats in their own type. The bytes that are sent are the same.
class Courier {
public:
  Courier(const Executable &executable, int64_t device, Gpu &gpu, CUstream stream,
          std::byte *staging, Links &links);

  void queue(size_t transfer, std::byte *source, std::byte *target);

private:
  struct Route {
    std::vector<route::Phase> phases;
    int64_t width, pieceLength;
    /// If it is an all-gather that only lays the tiles end to end, the bytes of one.
    int64_t gatheredBytes = 0;
  };

  /// False if the phase has nothing left.
  bool queueRound(size_t transfer, const route::Phase &phase, int64_t done, std::byte *source,
                  std::byte *target);
  void move(const route::Parcel &parcel, int64_t width, const std::byte *from, std::byte *to,
            Packed packed);
  void combine(const route::Parcel &parcel, const Transfer &transfer, const std::byte *terms,
               int64_t stride, int count, std::byte *to);

  const Executable &executable;
  int64_t device;
  CUstream stream;
  std::byte *staging;
  Links &links;
  CUfunction mover, combiner;
  std::vector<Route> routes;
};

} // namespace mw::cuda
