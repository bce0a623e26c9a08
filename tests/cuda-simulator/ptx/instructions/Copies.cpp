// Asynchronous copies: `cp.async`, and the bulk copies of TMA.

#include "tests/cuda-simulator/TensorMap.h"
#include "tests/cuda-simulator/ptx/Decoder.h"

#include <cstring>

namespace simulator::ptx {
namespace {

/// Up to 16 bytes that are copied. Those past `real` are zeros in shared memory, and are not
/// touched in global memory.
struct Chunk {
  uint32_t shared;
  uint64_t global;
  size_t bytes, real;

  void load(Block &block, Epoch end) const {
    std::array<std::byte, 16> data{};
    if (real > 0)
      std::memcpy(data.data(), block.global(global, real), real);
    block.shared.finishCopy(shared, std::span(data).first(bytes), end);
  }
  void store(Block &block, Epoch end) const {
    const std::byte *data = block.shared.finishRead(shared, bytes, end);
    if (real > 0)
      std::memcpy(block.global(global, real), data, real);
  }
};

/// `cp.async [to], [from], size[, real]`.
Action decodeThreadCopy(Decoder &in) {
  in.needOneOf({"ca", "cg"});
  in.need({"global"});
  in.takePrefixed("L2::");
  size_t bytes = in.number(2);
  return [bytes, to = in.address(0, in.takeShared()), from = in.address(1, false),
          real = in.slot(std::min<size_t>(in.operandCount() - 1, 3))](Lane &lane) {
    Chunk chunk{to.shared(lane), from.generic(lane), bytes, static_cast<uint32_t>(lane.get(real))};
    if (chunk.real > bytes || (chunk.real > 0 && chunk.global % bytes != 0))
      throw Fault("the source is misaligned or too long");
    lane.block->shared.startCopy(chunk.shared, bytes, lane.warp->clock);
    lane.copies.add([chunk, &lane] { chunk.load(*lane.block, lane.warp->clock.now()); });
  };
}

/// The box is dense in shared memory, but for the swizzle. What lies outside the tensor is zeros.
std::vector<Chunk> chunksOfBox(const TensorMap &map, std::span<const int64_t> corner,
                               uint32_t shared) {
  if (map.mark != TensorMap::kMark || map.rank != corner.size())
    throw Fault("the operand is not a tensor map of this rank");
  if (shared % 128 != 0 || corner[0] * map.elementBytes % 16 != 0)
    throw Fault("the box is not aligned to 128 bytes in shared memory, and to 16 in global");
  int64_t rowBytes = int64_t{map.box[0]} * map.elementBytes, rows = 1;
  for (size_t dim = 1; dim < map.rank; ++dim)
    rows *= map.box[dim];

  std::vector<Chunk> chunks;
  for (int64_t row = 0; row < rows; ++row) {
    uint64_t start = map.address;
    bool isInside = true;
    for (int64_t dim = 1, rest = row; dim < map.rank; rest /= map.box[dim++]) {
      int64_t position = corner[dim] + rest % map.box[dim];
      isInside &= position >= 0 && position < map.sizes[dim];
      start += position * map.strides[dim - 1];
    }
    for (int64_t byte = 0; byte < rowBytes; byte += 16) {
      int64_t offset = corner[0] * map.elementBytes + byte;
      int64_t left =
          isInside && offset >= 0 ? int64_t{map.sizes[0]} * map.elementBytes - offset : 0;
      chunks.push_back({swizzled(shared + row * rowBytes + byte, map.swizzleBytes), start + offset,
                        16, static_cast<size_t>(std::clamp<int64_t>(left, 0, 16))});
    }
  }
  return chunks;
}

/// `[shared], [map, {coordinates}], [mbarrier]` to load, and `[map, {coordinates}], [shared]` to
/// store.
Action decodeTensorCopy(Decoder &in) {
  in.needOneOf({"1d", "2d", "3d", "4d", "5d"});
  in.need({"global"});
  in.allow({"tile", "L2::cache_hint"});
  in.takeShared();
  bool loads = in.needOneOf({"bulk_group", "mbarrier::complete_tx::bytes"}) == 1;
  size_t tensor = loads ? 1 : 0;
  auto chunksOf = [map = in.address(tensor, false), shared = in.address(1 - tensor, true),
                   coordinates = in.slots(in.operand(tensor).parts.back())](Lane &lane) {
    TensorMap read{};
    if (map.generic(lane) % 64 != 0)
      throw Fault("a tensor map is not aligned to 64 bytes");
    for (size_t done = 0; done < sizeof(read); done += 8)
      std::memcpy(reinterpret_cast<char *>(&read) + done, lane.read(map.generic(lane) + done, 8),
                  8);
    std::vector<int64_t> corner;
    for (Slot slot : coordinates)
      corner.push_back(static_cast<int32_t>(lane.get(slot)));
    return chunksOfBox(read, corner, shared.shared(lane));
  };

  if (!loads)
    return [chunksOf](Lane &lane) {
      std::vector<Chunk> chunks = chunksOf(lane);
      for (const Chunk &chunk : chunks)
        lane.block->shared.readAsync(chunk.shared, chunk.bytes, lane.warp->clock, kInFlight);
      lane.bulkCopies.add([chunks, &lane] {
        for (const Chunk &chunk : chunks)
          chunk.store(*lane.block, lane.warp->clock.now());
      });
    };
  return [chunksOf, barrier = in.address(2, true)](Lane &lane) {
    Block &block = *lane.block;
    std::vector<Chunk> chunks = chunksOf(lane);
    for (const Chunk &chunk : chunks)
      block.shared.startCopy(chunk.shared, chunk.bytes, lane.warp->clock);
    ++block.events;
    block.mbarriers.at(barrier.shared(lane))
        .addBulkCopy(16 * std::ssize(chunks), [chunks, &block](Epoch end) {
          for (const Chunk &chunk : chunks)
            chunk.load(block, end);
        });
  };
}

Action decodeArrivalAfterCopies(Decoder &in) {
  in.need({"arrive", "b64"});
  return [countsAlready = in.take("noinc"), barrier = in.address(0, in.takeShared())](Lane &lane) {
    ++lane.block->events;
    lane.block->mbarriers.at(barrier.shared(lane))
        .addArrivalAfterCopies(
            lane.warp->clock, countsAlready,
            [&lane, started = lane.copies.started()] { lane.copies.finishFirst(started); });
  };
}

} // namespace

Action decodeCopy(Decoder &in) {
  if (in.opcode != "cp")
    return {};
  in.need({"async"});
  bool isBulk = in.take("bulk");
  CopyGroups Lane::*groups = isBulk ? &Lane::bulkCopies : &Lane::copies;
  if (in.take("commit_group"))
    return [groups](Lane &lane) { (lane.*groups).commit(); };
  if (in.take("wait_all"))
    return [groups](Lane &lane) { (lane.*groups).waitForAll(); };
  if (in.take("wait_group")) {
    in.allow({"read"});
    return [groups, latest = in.number(0)](Lane &lane) { (lane.*groups).wait(latest); };
  }
  if (in.take("mbarrier"))
    return decodeArrivalAfterCopies(in);
  if (!isBulk)
    return decodeThreadCopy(in);
  in.need({"tensor"});
  return decodeTensorCopy(in);
}

} // namespace simulator::ptx
