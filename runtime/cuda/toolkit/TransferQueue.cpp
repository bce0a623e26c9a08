#include "runtime/cuda/toolkit/TransferQueue.h"

#include "sharding/Exchange.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace mw::cuda {

constexpr int64_t kThreads = 256;

/// Whether the collective is an all-gather that only concatenates the tiles. All members of the
/// group get the same answer.
static bool onlyConcatenates(const Mesh &mesh, const Collective &collective, int64_t device) {
  int64_t size = elementCount(collective.from.localShape()), next = 0;
  return collective.kind == CollectiveKind::AllGather &&
         std::ranges::all_of(mesh.group(device, collective.axes), [&](int64_t member) {
           Intersection common(sourceTile(mesh, collective, member),
                               Tile::of(mesh, collective.to, device));
           return common.size() == size &&
                  contiguousOffsets(common, 0, size) ==
                      std::pair(int64_t{0}, std::exchange(next, next + size));
         });
}

TransferQueue::TransferQueue(const Executable &executable, int64_t device, Gpu &gpu,
                             CUstream stream, std::byte *staging, GpuTransport &transport)
    : executable(executable), device(device), stream(stream), staging(staging),
      transport(transport), mover(gpu.function("movePiece")),
      combiner(gpu.function("combinePiece")) {
  Reserve reserve = Reserve::of(executable);
  for (const auto &[collective, dtype, location, cause] : executable.transfers) {
    int64_t width = byteWidth(dtype), size = elementCount(collective.from.localShape());
    bool stages =
        collective.kind != CollectiveKind::Permute && collective.kind != CollectiveKind::Slice;
    routes.push_back({planPhases(executable.mesh, collective, device), width,
                      stages ? reserve.chunkBytes(groupSize(collective.axes)) / width : size,
                      onlyConcatenates(executable.mesh, collective, device) ? size * width : 0});
  }
}

void TransferQueue::queue(size_t transfer, std::byte *source, std::byte *target) {
  const Route &route = routes[transfer];
  if (route.gatheredBytes > 0 && transport.gather(transfer, source, target, route.gatheredBytes))
    return;
  for (const TransferPhase &phase : route.phases)
    for (int64_t done = 0;
         queueRound(transfer, phase, done, phase.forwards ? target : source, target);)
      done += route.chunkLength;
}

bool TransferQueue::queueRound(size_t transfer, const TransferPhase &phase, int64_t done,
                               std::byte *source, std::byte *target) {
  int64_t width = routes[transfer].width, length = routes[transfer].chunkLength;
  std::byte *next = staging;
  auto stage = [&](const PeerMessage &chunk) {
    return std::exchange(next, next + roundUp(chunk.count * width, 16));
  };
  std::vector<DeviceMessage> sends, receives;
  std::vector<std::pair<PeerMessage, std::byte *>> staged;
  bool any = false;

  for (const PeerMessage &message : phase.sends) {
    if (done >= message.count)
      continue;
    PeerMessage chunk = message.chunk(done, length);
    auto offsets = contiguousOffsets(chunk.common, chunk.first, chunk.count);
    sends.push_back({chunk.peer, offsets ? source + offsets->first * width : stage(chunk),
                     chunk.count * width});
    if (!offsets)
      move(chunk, width, source, sends.back().data, Packed::Target);
    any = true;
  }
  for (const PeerMessage &message : phase.receives) {
    if (done >= message.count)
      continue;
    PeerMessage chunk = message.chunk(done, length);
    any = true;
    if (chunk.peer == device && !phase.combines) {
      move(chunk, width, source, target, Packed::Neither);
      continue;
    }
    auto offsets =
        phase.combines ? std::nullopt : contiguousOffsets(chunk.common, chunk.first, chunk.count);
    std::byte *place = offsets ? target + offsets->second * width
                               : staged.emplace_back(chunk, stage(chunk)).second;
    if (chunk.peer == device)
      move(chunk, width, source, place, Packed::Target);
    else
      receives.push_back({chunk.peer, place, chunk.count * width});
  }

  if (!sends.empty() || !receives.empty())
    transport.exchange(transfer, sends, receives);
  for (const auto &[chunk, place] : staged) {
    if (phase.combines) {
      combine(chunk, executable.transfers[transfer], place, roundUp(chunk.count * width, 16),
              static_cast<int>(staged.size()), target);
      break;
    }
    move(chunk, width, place, target, Packed::Source);
  }
  return any;
}

/// `addresses` is the bitwise or of both buffers' addresses, from which their alignment follows.
static ChunkDescriptor describe(const PeerMessage &message, int64_t width, CUdeviceptr addresses) {
  ChunkDescriptor descriptor{
      .first = message.first, .count = message.count, .width = static_cast<int>(width)};
  const auto &dimensions = message.common.dimensions();
  int64_t used = 0, offsets = message.first | message.count;
  for (auto dim = dimensions.rbegin(); dim != dimensions.rend(); ++dim) {
    if (descriptor.rank == ChunkDescriptor::kMostDimensions ||
        used + std::ssize(dim->segments) > ChunkDescriptor::kMostSegments)
      throw RunError("a tile has too many segments for a GPU to send; use fewer zigzag axes");
    descriptor.dimensions[descriptor.rank++] = {dim->sourceStride, dim->targetStride,
                                                dim->innerSize, used};
    for (auto [source, target, length] : dim->segments) {
      descriptor.segments[used++] = {source, target, length};
      offsets |= &*dim == &dimensions.front() ? source | target | length
                                              : dim->sourceStride | dim->targetStride;
    }
  }
  descriptor.run = static_cast<int>(std::gcd<uint64_t>(offsets * width | addresses, 16) / width);
  return descriptor;
}

void TransferQueue::move(const PeerMessage &message, int64_t width, const std::byte *from,
                         std::byte *to, Packed packed) {
  ChunkDescriptor descriptor = describe(message, width, onGpu(from) | onGpu(to));
  std::array<void *, 4> parameters{&descriptor, static_cast<void *>(&from),
                                   static_cast<void *>(&to), &packed};
  Gpu::launch(mover, ceilDiv(descriptor.count / descriptor.run, kThreads), kThreads, 0, stream,
              parameters);
}

/// The numbers of `DType` may change between releases, and those of `ReducedType` may not.
static ReducedType reducedTypeOf(DType dtype) {
  constexpr std::pair<DType, ReducedType> kTypes[] = {
      {DType::Bool, ReducedType::Bool}, {DType::U8, ReducedType::U8},
      {DType::I8, ReducedType::I8},     {DType::I16, ReducedType::I16},
      {DType::I32, ReducedType::I32},   {DType::I64, ReducedType::I64},
      {DType::F16, ReducedType::F16},   {DType::BF16, ReducedType::BF16},
      {DType::F32, ReducedType::F32},   {DType::F64, ReducedType::F64}};
  for (auto [known, reduced] : kTypes)
    if (known == dtype)
      return reduced;
  throw RunError("a GPU cannot reduce elements of " + std::string(toString(dtype)));
}

void TransferQueue::combine(const PeerMessage &message, const Transfer &transfer,
                            const std::byte *terms, int64_t stride, int count, std::byte *to) {
  ChunkDescriptor descriptor = describe(message, byteWidth(transfer.dtype), 0);
  ReducedType dtype = reducedTypeOf(transfer.dtype);
  int how = static_cast<int>(transfer.collective.from.sharding.combiner);
  std::array<void *, 7> parameters{&descriptor, static_cast<void *>(&terms), &stride,
                                   &count,      static_cast<void *>(&to),    &dtype,
                                   &how};
  Gpu::launch(combiner, ceilDiv(descriptor.count, kThreads), kThreads, 0, stream, parameters);
}

} // namespace mw::cuda
