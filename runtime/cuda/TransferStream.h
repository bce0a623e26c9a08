// The operations that collectives on a GPU are made of.
#pragma once

#include "runtime/TransferPhases.h"
#include "runtime/cuda/ChunkDescriptor.h"
#include "sharding/Arrangement.h"

namespace mw::cuda {

using GpuAddress = uint64_t;

struct DeviceMessage {
  /// A device of the mesh.
  int64_t peer;
  GpuAddress data;
  int64_t bytes;
};

/// An all-gather, a reduce-scatter or an all-reduce of flat buffers, as NCCL defines them.
struct FlatCollective {
  CollectiveKind kind;
  GpuAddress source, target;
  /// The elements of the smaller buffer.
  int64_t count;
  DType dtype;
  Combiner combiner;
};

/// Each call queues one launch. All devices of a group make their transfers in one order. The
/// `axes` that name a group are united, so that its ranks follow the devices' numbers.
class TransferStream {
public:
  virtual ~TransferStream() = default;

  /// Copies the elements of a message, each of `width` bytes.
  virtual void move(const PeerMessage &message, int64_t width, GpuAddress from, GpuAddress to,
                    Packed packed) = 0;
  /// Copies a tile to its flat buffer, or back.
  virtual void arrange(const Arrangement &arrangement, int64_t width, GpuAddress from,
                       GpuAddress to, Packed packed) = 0;
  /// Reduces `count` packed terms, which are `stride` bytes apart, into the places of a message.
  virtual void combine(const PeerMessage &message, DType dtype, Combiner how, GpuAddress terms,
                       int64_t stride, int64_t count, GpuAddress to) = 0;

  /// Sends and receives these messages concurrently. A device may send to itself.
  virtual void exchange(const std::vector<Axis> &axes, std::span<const DeviceMessage> sends,
                        std::span<const DeviceMessage> receives) = 0;
  virtual void collect(const std::vector<Axis> &axes, std::span<const FlatCollective> group) = 0;

  /// A message of so many elements that are contiguous at both ends.
  static PeerMessage flatMessage(int64_t count) {
    return {0, {Tile::whole({count}), Tile::whole({count})}, 0, count};
  }
};

} // namespace mw::cuda
