#include "runtime/cuda/toolkit/Courier.h"

#include "sharding/Exchange.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace mw::cuda {

constexpr int64_t kThreads = 256;

/// All members of the group come to the same answer.
static bool liesEndToEnd(const Mesh &mesh, const Collective &collective, int64_t device) {
  int64_t size = elementCount(collective.from.localShape()), next = 0;
  return collective.kind == CollectiveKind::AllGather &&
         std::ranges::all_of(mesh.group(device, collective.axes), [&](int64_t member) {
           Intersection common(sourceTile(mesh, collective, member),
                               Tile::of(mesh, collective.to, device));
           return common.size() == size &&
                  route::contiguousAt(common, 0, size) ==
                      std::pair(int64_t{0}, std::exchange(next, next + size));
         });
}

Courier::Courier(const Executable &executable, int64_t device, Gpu &gpu, CUstream stream,
                 std::byte *staging, Links &links)
    : executable(executable), device(device), stream(stream), staging(staging), links(links),
      mover(gpu.function("movePiece")), combiner(gpu.function("combinePiece")) {
  Reserve reserve = Reserve::of(executable);
  for (const auto &[collective, dtype, location, cause] : executable.transfers) {
    int64_t width = byteWidth(dtype), size = elementCount(collective.from.localShape());
    bool stages =
        collective.kind != CollectiveKind::Permute && collective.kind != CollectiveKind::Slice;
    routes.push_back({route::planPhases(executable.mesh, collective, device), width,
                      stages ? reserve.pieceBytes(groupSize(collective.axes)) / width : size,
                      liesEndToEnd(executable.mesh, collective, device) ? size * width : 0});
  }
}

void Courier::queue(size_t transfer, std::byte *source, std::byte *target) {
  const Route &route = routes[transfer];
  if (route.gatheredBytes > 0 && links.gather(transfer, source, target, route.gatheredBytes))
    return;
  for (const route::Phase &phase : route.phases)
    for (int64_t done = 0;
         queueRound(transfer, phase, done, phase.forwards ? target : source, target);)
      done += route.pieceLength;
}

bool Courier::queueRound(size_t transfer, const route::Phase &phase, int64_t done,
                         std::byte *source, std::byte *target) {
  int64_t width = routes[transfer].width, length = routes[transfer].pieceLength;
  std::byte *next = staging;
  auto stage = [&](const route::Parcel &piece) {
    return std::exchange(next, next + roundUp(piece.count * width, 16));
  };
  std::vector<Letter> sends, receives;
  std::vector<std::pair<route::Parcel, std::byte *>> staged;
  bool any = false;

  for (const route::Parcel &parcel : phase.sends) {
    if (done >= parcel.count)
      continue;
    route::Parcel piece = parcel.piece(done, length);
    auto offsets = route::contiguousAt(piece.common, piece.first, piece.count);
    sends.push_back({piece.peer, offsets ? source + offsets->first * width : stage(piece),
                     piece.count * width});
    if (!offsets)
      move(piece, width, source, sends.back().data, Packed::Target);
    any = true;
  }
  for (const route::Parcel &parcel : phase.receives) {
    if (done >= parcel.count)
      continue;
    route::Parcel piece = parcel.piece(done, length);
    any = true;
    if (piece.peer == device && !phase.combines) {
      move(piece, width, source, target, Packed::Neither);
      continue;
    }
    auto offsets =
        phase.combines ? std::nullopt : route::contiguousAt(piece.common, piece.first, piece.count);
    std::byte *place = offsets ? target + offsets->second * width
                               : staged.emplace_back(piece, stage(piece)).second;
    if (piece.peer == device)
      move(piece, width, source, place, Packed::Target);
    else
      receives.push_back({piece.peer, place, piece.count * width});
  }

  if (!sends.empty() || !receives.empty())
    links.exchange(transfer, sends, receives);
  for (const auto &[piece, place] : staged) {
    if (phase.combines) {
      combine(piece, executable.transfers[transfer], place, roundUp(piece.count * width, 16),
              static_cast<int>(staged.size()), target);
      break;
    }
    move(piece, width, place, target, Packed::Source);
  }
  return any;
}

/// `addresses` has the bits of both buffers' addresses.
static Piece describe(const route::Parcel &parcel, int64_t width, CUdeviceptr addresses) {
  Piece piece{.first = parcel.first, .count = parcel.count, .width = static_cast<int>(width)};
  const auto &dimensions = parcel.common.dimensions();
  int64_t used = 0, offsets = parcel.first | parcel.count;
  for (auto dim = dimensions.rbegin(); dim != dimensions.rend(); ++dim) {
    if (piece.rank == Piece::kMostDimensions ||
        used + std::ssize(dim->segments) > Piece::kMostSegments)
      throw RunError("a tile is in too many pieces for a GPU to send; use fewer zigzag axes");
    piece.dimensions[piece.rank++] = {dim->sourceStride, dim->targetStride, dim->innerSize, used};
    for (auto [source, target, length] : dim->segments) {
      piece.segments[used++] = {source, target, length};
      offsets |= &*dim == &dimensions.front() ? source | target | length
                                              : dim->sourceStride | dim->targetStride;
    }
  }
  piece.run = static_cast<int>(std::gcd<uint64_t>(offsets * width | addresses, 16) / width);
  return piece;
}

void Courier::move(const route::Parcel &parcel, int64_t width, const std::byte *from, std::byte *to,
                   Packed packed) {
  Piece piece = describe(parcel, width, onGpu(from) | onGpu(to));
  std::array<void *, 4> parameters{&piece, static_cast<void *>(&from), static_cast<void *>(&to),
                                   &packed};
  Gpu::launch(mover, ceilDiv(piece.count / piece.run, kThreads), kThreads, 0, stream, parameters);
}

void Courier::combine(const route::Parcel &parcel, const Transfer &transfer, const std::byte *terms,
                      int64_t stride, int count, std::byte *to) {
  Piece piece = describe(parcel, byteWidth(transfer.dtype), 0);
  int dtype = static_cast<int>(transfer.dtype),
      how = static_cast<int>(transfer.collective.from.sharding.combiner);
  std::array<void *, 7> parameters{
      &piece, static_cast<void *>(&terms), &stride, &count, static_cast<void *>(&to), &dtype, &how};
  Gpu::launch(combiner, ceilDiv(piece.count, kThreads), kThreads, 0, stream, parameters);
}

} // namespace mw::cuda
