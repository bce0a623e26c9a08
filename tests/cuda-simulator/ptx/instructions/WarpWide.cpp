// The instructions that the lanes of a warp carry out together.

#include "tests/cuda-simulator/Fragments.h"
#include "tests/cuda-simulator/ptx/Decoder.h"

#include <cstring>

namespace simulator::ptx {

static bool isMember(uint32_t members, size_t lane) { return (members >> lane & 1) != 0; }

/// `shfl.sync.MODE.b32 d[|p], value, lane, bounds, members`.
static Action decodeShuffle(Decoder &in) {
  enum Mode : uint8_t { Up, Down, Butterfly, Index };
  size_t mode = in.needOneOf({"up", "down", "bfly", "idx"});
  in.need({"sync", "b32"});
  auto work = [mode, to = in.slots(0), value = in.slot(1), other = in.slot(2),
               bounds = in.slot(3)](std::span<Lane> lanes, uint32_t members) {
    std::array<uint64_t, kLanes> given{};
    for (int own = 0; own < 32; ++own)
      given[own] = isMember(members, own) ? lanes[own].get(value) : ~uint64_t{0};
    for (int own = 0; own < 32; ++own) {
      if (!isMember(members, own))
        continue;
      Lane &lane = lanes[own];
      auto field = [&](Slot slot, int shift) {
        return static_cast<int>(lane.get(slot) >> shift & 31);
      };
      int b = field(other, 0), segment = field(bounds, 8);
      int limit = (own & segment) | (field(bounds, 0) & ~segment);
      int from = std::array{own - b, own + b, own ^ b, (own & segment) | (b & ~segment)}[mode];
      bool isInRange = mode == Up ? from >= limit : from <= limit;
      lane.set(to[0], given[isInRange ? from : own]);
      if (to.size() > 1)
        lane.set(to[1], isInRange ? 1 : 0);
    }
  };
  return acrossWarp(work, in.slot(4));
}

static Action decodeVote(Decoder &in) {
  size_t mode = in.needOneOf({"ballot", "any", "all"});
  in.need({"sync"});
  in.takeType();
  auto work = [mode, to = in.slot(0), vote = in.linker.slotOf(in.operand(1).name),
               negates = in.operand(1).isNegated](std::span<Lane> lanes, uint32_t members) {
    uint32_t votes = 0;
    for (const Lane &lane : lanes)
      if (isMember(members, lane.inWarp()) && lane.test(vote) != negates)
        votes |= 1U << lane.inWarp();
    for (Lane &lane : lanes)
      if (isMember(members, lane.inWarp()))
        lane.set(to, std::array<uint32_t, 3>{votes, votes != 0, votes == members}[mode]);
  };
  return acrossWarp(work, in.slot(2));
}

static Action decodeElection(Decoder &in) {
  in.need({"sync"});
  auto work = [to = in.slots(0)](std::span<Lane> lanes, uint32_t members) {
    unsigned leader = std::countr_zero(members);
    for (Lane &lane : lanes) {
      if (!isMember(members, lane.inWarp()))
        continue;
      lane.set(to.at(0), leader);
      lane.set(to.at(1), lane.inWarp() == leader ? 1 : 0);
    }
  };
  return acrossWarp(work, in.slot(1));
}

/// `ldmatrix` and `stmatrix`. Lane 8 m + r has the address of row r of matrix m.
static Action decodeMatrixMove(Decoder &in) {
  in.need({"sync", "aligned", "m8n8", "b16"});
  in.needOneOf({"x1", "x2", "x4"});
  bool loads = in.opcode == "ldmatrix";
  return acrossWarp(
      [loads, transposed = in.take("trans"), words = in.slots(loads ? 0 : 1),
       row = in.address(loads ? 1 : 0, in.takeShared())](std::span<Lane> lanes, uint32_t) {
        std::array<uint64_t, kLanes> addresses{};
        for (size_t index = 0; index < 8 * words.size(); ++index)
          addresses[index] = row.generic(lanes[index]);
        for (size_t matrix = 0; matrix < words.size(); ++matrix) {
          std::array<std::array<uint16_t, 8>, 8> rows{};
          auto element = [&](int lane, int value) -> uint16_t & {
            MatrixElement at = elementOfLoad(lane, value, transposed);
            return rows[at.row][at.column];
          };
          for (size_t index = 0; loads && index < 8; ++index)
            std::memcpy(&rows[index], lanes[0].read(addresses[8 * matrix + index], 16), 16);
          for (int lane = 0; lane < 32; ++lane) {
            if (loads) {
              lanes[lane].set(words[matrix], element(lane, 0) | uint32_t{element(lane, 1)} << 16);
            } else {
              element(lane, 0) = lanes[lane].get(words[matrix]);
              element(lane, 1) = lanes[lane].get(words[matrix]) >> 16;
            }
          }
          for (size_t index = 0; !loads && index < 8; ++index)
            lanes[0].write(addresses[8 * matrix + index], std::as_bytes(std::span(rows[index])));
        }
      });
}

static Action decodeMultiplyAdd(Decoder &in) {
  in.need({"sync", "aligned", "m16n8k16", "row", "col", "f32", "f32"});
  Type type = in.takeType();
  if (type.bits != 16 || in.takeType().kind != type.kind)
    Decoder::refuse();
  return acrossWarp([type, d = in.slots(0), a = in.slots(1), b = in.slots(2),
                     c = in.slots(3)](std::span<Lane> lanes, uint32_t) {
    std::array<std::array<float, 16>, 16> left{}, right{}, sums{};
    auto at = [](auto &matrix, MatrixElement place) -> float & {
      return matrix[place.row][place.column];
    };
    for (int lane = 0; lane < 32; ++lane) {
      auto half = [&](const std::vector<Slot> &words, int value) {
        return static_cast<float>(
            type.real(lanes[lane].get(words.at(value / 2)) >> value % 2 * 16));
      };
      for (int value = 0; value < 8; ++value)
        at(left, elementOfA(lane, value)) = half(a, value);
      for (int value = 0; value < 4; ++value) {
        at(right, elementOfB(lane, value)) = half(b, value);
        at(sums, elementOfC(lane, value)) =
            std::bit_cast<float>(static_cast<uint32_t>(lanes[lane].get(c.at(value))));
      }
    }
    for (int row = 0; row < 16; ++row)
      for (int term = 0; term < 16; ++term)
        for (int column = 0; column < 8; ++column)
          sums[row][column] += left[row][term] * right[term][column];
    for (int lane = 0; lane < 32; ++lane)
      for (int value = 0; value < 4; ++value)
        lanes[lane].set(d.at(value), std::bit_cast<uint32_t>(at(sums, elementOfC(lane, value))));
  });
}

Action decodeWarpWide(Decoder &in) {
  if (in.opcode == "shfl")
    return decodeShuffle(in);
  if (in.opcode == "vote")
    return decodeVote(in);
  if (in.opcode == "elect")
    return decodeElection(in);
  if (in.opcode == "ldmatrix" || in.opcode == "stmatrix")
    return decodeMatrixMove(in);
  if (in.opcode == "mma")
    return decodeMultiplyAdd(in);
  return {};
}

} // namespace simulator::ptx
