#include "runtime/cuda/toolkit/GpuTransport.h"

#include <array>
#include <numeric>

namespace mw::cuda {

/// Kernels are loaded here, and not at their first launch. An executable that arranges no tile
/// need not have the kernel for it.
GpuTransport::GpuTransport(const Executable &executable, Gpu &gpu)
    : communicating(gpu.createStream(/*urgent=*/true)), mover(gpu.function("movePiece")),
      combiner(gpu.function("combinePiece")) {
  if (std::ranges::any_of(executable.transfers, [](const Transfer &each) {
        auto [source, target] = FlatBuffers::of(each.algorithm, each.collective, each.dtype);
        return source + target > 0;
      }))
    arranger = gpu.function("arrangeBlocks");
}

void GpuTransport::launch(CUfunction kernel, int64_t threads, std::span<void *> parameters) {
  constexpr int64_t kThreadsInBlock = 256;
  Gpu::launch(kernel, ceilDiv(threads, kThreadsInBlock), kThreadsInBlock, 0, communicating,
              parameters);
  ++launches;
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

void GpuTransport::move(const PeerMessage &message, int64_t width, GpuAddress from, GpuAddress to,
                        Packed packed) {
  ChunkDescriptor descriptor = describe(message, width, from | to);
  std::array<void *, 4> parameters{&descriptor, &from, &to, &packed};
  launch(mover, descriptor.count / descriptor.run, parameters);
}

/// Indices of the sharded dimension that always stay together count as part of the inner one, so
/// that words are wide even where that dimension is the last.
static ArrangementDescriptor describe(const Arrangement &tile, int64_t width,
                                      CUdeviceptr addresses) {
  static_assert(Mesh::kMaxDevices <= int64_t{1} << ArrangementDescriptor::kMostSplits);
  ArrangementDescriptor descriptor{.outer = tile.outer};
  int64_t size = tile.length, together = size;
  for (const Split &split : tile.splits) {
    if (descriptor.splitCount == ArrangementDescriptor::kMostSplits)
      throw InputError("the executable shards a dimension more often than any mesh allows");
    bool isZigzag = split.placement == Placement::Zigzag;
    size = split.shardSize(size);
    together = std::gcd(together, isZigzag ? size / 2 : size);
    descriptor.splits[descriptor.splitCount++] = {size, split.axis.size, tile.rankStride(split),
                                                  isZigzag};
  }
  for (ArrangementDescriptor::Split &split : descriptor.splits)
    split.shardSize /= together;
  int64_t rowBytes = together * tile.inner * width;
  descriptor.wordBytes = static_cast<int>(std::gcd<uint64_t>(rowBytes | addresses, 16));
  descriptor.length = tile.length / together;
  descriptor.inner = rowBytes / descriptor.wordBytes;
  return descriptor;
}

void GpuTransport::arrange(const Arrangement &arrangement, int64_t width, GpuAddress from,
                           GpuAddress to, Packed packed) {
  ArrangementDescriptor descriptor = describe(arrangement, width, from | to);
  std::array<void *, 4> parameters{&descriptor, &from, &to, &packed};
  launch(arranger, descriptor.outer * descriptor.length * descriptor.inner, parameters);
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

void GpuTransport::combine(const PeerMessage &message, DType dtype, Combiner how, GpuAddress terms,
                           int64_t stride, int64_t count, GpuAddress to) {
  ChunkDescriptor descriptor = describe(message, byteWidth(dtype), 0);
  ReducedType type = reducedTypeOf(dtype);
  int termCount = static_cast<int>(count), kind = static_cast<int>(how);
  std::array<void *, 7> parameters{&descriptor, &terms, &stride, &termCount, &to, &type, &kind};
  launch(combiner, descriptor.count, parameters);
}

} // namespace mw::cuda
