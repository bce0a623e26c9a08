// The matrix products of a warpgroup, for 16-bit floats that are summed in f32.
//
// A product is worked out when it is issued, but counts as running until its group is waited for.
// Until then its accumulators cannot be read, and its operands in shared memory cannot be written.

#include "tests/cuda-simulator/Fragments.h"
#include "tests/cuda-simulator/ptx/Decoder.h"

#include <cstring>

namespace simulator::ptx {
namespace {

constexpr int kProductRows = 64, kProductTerms = 16, kMostColumns = 256;

/// Where an operand lies in shared memory. A *line* is a row of A or a column of B.
class MatrixDescriptor {
public:
  MatrixDescriptor(uint64_t bits, bool isTransposed)
      : start(field(bits, 0)), leading(field(bits, 16)), stride(field(bits, 32)),
        width(std::array{16, 128, 64, 32}[bits >> 62]), isTransposed(isTransposed) {
    if ((bits >> 49 & 7) != 0)
      throw Fault("the interpreter does not know descriptors with a base offset");
  }

  uint32_t addressOf(uint32_t line, uint32_t term) const {
    bool isPlain = width == 16;
    uint32_t offset = 0;
    if (isTransposed) {
      uint32_t run = width / 2;
      offset = line % run * 2 + line / run * (isPlain ? stride : leading) + term % 8 * width +
               term / 8 * (isPlain ? leading : stride);
    } else {
      offset =
          line % 8 * width + line / 8 * stride + term % 8 * 2 + term / 8 * (isPlain ? leading : 16);
    }
    return swizzled(start + offset, width);
  }

  /// Calls `visit(line, term, bits)` for some lines, which are read in chunks of 16 bytes.
  template <typename Read, typename Visit>
  void forEach(int first, int count, Read read, Visit visit) const {
    for (int line = first; line < first + count; line += isTransposed ? 8 : 1)
      for (int term = 0; term < kProductTerms; term += isTransposed ? 1 : 8) {
        std::array<uint16_t, 8> chunk{};
        std::memcpy(chunk.data(), read(addressOf(line, term)), sizeof(chunk));
        for (int index = 0; index < 8; ++index)
          visit(line + (isTransposed ? index : 0), term + (isTransposed ? 0 : index), chunk[index]);
      }
  }

private:
  static uint32_t field(uint64_t bits, int shift) { return (bits >> shift & 0x3FFF) << 4; }

  uint32_t start, leading, stride, width;
  bool isTransposed;
};

unsigned tensorCoresOf(const Lane &lane) {
  return kFirstTensorCoreAgent + lane.index / kWarpgroupLanes;
}

/// `wgmma.mma_async d, a, b, adds, signOfA, signOfB[, transposesA], transposesB`, where `a` is a
/// descriptor or four registers.
class WarpgroupProduct {
public:
  explicit WarpgroupProduct(Decoder &in)
      : sums(in.slots(0)), left(in.slots(1)), right(in.slot(2)), adds(in.slot(3)),
        sign(in.number(4) == in.number(5) ? 1 : -1),
        transposesLeft(left.size() == 1 && in.number(6) != 0),
        transposesRight(in.number(left.size() == 1 ? 7 : 6) != 0),
        columns(2 * static_cast<int>(sums.size())) {
    in.need({"m64n" + std::to_string(columns) + "k16", "f32"});
    type = in.takeType();
    if (type.bits != 16 || in.takeType().kind != type.kind || columns > kMostColumns)
      Decoder::refuse();
  }

  void operator()(std::span<Lane> lanes) const {
    Warpgroup &warpgroup = *lanes[0].warpgroup;
    if (!warpgroup.hasFenced)
      throw Fault("a wgmma.fence is missing before the first product");
    Clock common = lanes[0].warp->clock;
    for (size_t first = 0; first < lanes.size(); first += kLanes)
      common.keepCommon(lanes[first].warp->clock);
    std::array<std::array<float, kMostColumns>, kProductTerms> b; // NOLINT: filled next.
    MatrixDescriptor(uniform(lanes, right), transposesRight)
        .forEach(0, columns, readerOf(lanes[0], common),
                 [&](int line, int term, uint16_t bits) { b[term][line] = sign * valueOf(bits); });

    for (int firstRow = 0; firstRow < kProductRows; firstRow += 16) {
      std::span<Lane> warp = lanes.subspan(firstRow / 16 * kLanes, kLanes);
      Fragment a = leftRows(warp, firstRow);
      std::array<std::array<float, kMostColumns>, 16> product{};
      for (int row = 0; row < 16; ++row)
        for (int term = 0; term < kProductTerms; ++term)
          for (int column = 0; column < columns; ++column)
            product[row][column] += a[row][term] * b[term][column];
      for (int index = 0; Lane &lane : warp) {
        bool accumulates = lane.test(adds);
        for (int value = 0; value < std::ssize(sums); ++value) {
          MatrixElement at = elementOfC(index, value % 4);
          float sum = product[at.row][value / 4 * 8 + at.column];
          if (accumulates)
            sum += std::bit_cast<float>(fenced(lane, sums[value]));
          lane.registers[sums[value]] = {std::bit_cast<uint32_t>(sum), warpgroup.committed + 1};
        }
        ++index;
      }
    }
  }

private:
  using Fragment = std::array<std::array<float, kProductTerms>, 16>;

  float valueOf(uint16_t bits) const { return static_cast<float>(type.real(bits)); }

  static uint64_t uniform(std::span<Lane> lanes, Slot slot) {
    for (const Lane &lane : lanes)
      if (lane.get(slot) != lanes[0].get(slot))
        throw Fault("the threads give different descriptors");
    return lanes[0].get(slot);
  }

  static uint32_t fenced(const Lane &lane, Slot slot) {
    if (lane.registers[slot].writtenAt == lane.warpgroup->fences)
      throw Fault("a register was written since the last wgmma.fence");
    return lane.registers[slot].bits;
  }

  static std::function<const std::byte *(uint32_t)> readerOf(const Lane &lane, const Clock &clock) {
    Epoch end{tensorCoresOf(lane), lane.warpgroup->committed + 1};
    return [&, end](uint32_t address) {
      return lane.block->shared.readAsync(address, 16, clock, end);
    };
  }

  Fragment leftRows(std::span<Lane> warp, int firstRow) const {
    Fragment a{};
    if (left.size() == 1) {
      MatrixDescriptor(uniform(warp, left[0]), transposesLeft)
          .forEach(
              firstRow, 16, readerOf(warp[0], warp[0].warp->clock),
              [&](int line, int term, uint16_t bits) { a[line - firstRow][term] = valueOf(bits); });
      return a;
    }
    for (int lane = 0; lane < 32; ++lane)
      for (int value = 0; value < 8; ++value) {
        MatrixElement at = elementOfA(lane, value);
        a[at.row][at.column] = valueOf(fenced(warp[lane], left.at(value / 2)) >> value % 2 * 16);
      }
    return a;
  }

  std::vector<Slot> sums, left;
  Slot right, adds;
  float sign;
  bool transposesLeft, transposesRight;
  int columns;
  Type type{};
};

} // namespace

Action decodeWgmma(Decoder &in) {
  if (in.opcode != "wgmma")
    return {};
  in.requireHopper();
  in.need({"sync", "aligned"});
  if (in.take("mma_async"))
    return acrossWarpgroup(WarpgroupProduct(in));
  if (in.take("fence"))
    return acrossWarpgroup([](std::span<Lane> lanes) {
      lanes[0].warpgroup->hasFenced = true;
      ++lanes[0].warpgroup->fences;
    });
  if (in.take("commit_group"))
    return acrossWarpgroup([](std::span<Lane> lanes) { ++lanes[0].warpgroup->committed; });
  in.need({"wait_group"});
  return acrossWarpgroup([latest = static_cast<uint32_t>(in.number(0))](std::span<Lane> lanes) {
    Warpgroup &warpgroup = *lanes[0].warpgroup;
    if (warpgroup.committed > warpgroup.completed + latest)
      warpgroup.completed = warpgroup.committed - latest;
    for (Lane &lane : lanes)
      lane.warp->clock.seen[tensorCoresOf(lane)] = warpgroup.completed;
  });
}

} // namespace simulator::ptx
