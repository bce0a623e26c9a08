// The instructions that the lanes of a warp carry out together.

#include "Block.h"
#include "Fragments.h"
#include "runtime/tensors/HostTensor.h"

#include <bit>
#include <cstring>

namespace simulator {

unsigned short narrow(float value, bool isBF16) {
  unsigned short bits = 0;
  mw::convertElements(mw::DType::F32, reinterpret_cast<std::byte *>(&value),
                      isBF16 ? mw::DType::BF16 : mw::DType::F16,
                      reinterpret_cast<std::byte *>(&bits), 1);
  return bits;
}

float widen(unsigned short bits, bool isBF16) {
  auto value = std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
  if (!isBF16)
    mw::convertElements(mw::DType::F16, reinterpret_cast<std::byte *>(&bits), mw::DType::F32,
                        reinterpret_cast<std::byte *>(&value), 1);
  return value;
}

/// Calls `work(all)` once, where `all[lane]` is that lane's `own`.
template <typename T, typename Work>
static void together(T &own, Work) {
  meetWarp(&own, [](const LaneData &lanes) {
    Work()([&](int lane) -> T & { return *static_cast<T *>(lanes[lane]); });
  });
}

void syncWarp() {
  meetWarp(nullptr, [](const LaneData &) {});
}

unsigned shuffle(unsigned word, int fromLane) {
  struct {
    unsigned given;
    int from;
    unsigned taken;
  } own{word, fromLane & (kWarpSize - 1), 0};
  together(own, [](auto of) {
    for (int lane = 0; lane < kWarpSize; ++lane)
      of(lane).taken = of(of(lane).from).given;
  });
  return own.taken;
}

unsigned ballot(bool vote) {
  unsigned own = vote;
  together(own, [](auto of) {
    unsigned votes = 0;
    for (int lane = 0; lane < kWarpSize; ++lane)
      votes |= of(lane) << lane;
    for (int lane = 0; lane < kWarpSize; ++lane)
      of(lane) = votes;
  });
  return own;
}

void loadMatrices(unsigned *to, const void *row, bool transposed) {
  requireShared(row, 16);
  struct {
    const uint16_t *row;
    bool transposed;
    std::array<uint16_t, 8> values;
  } own{static_cast<const uint16_t *>(row), transposed, {}};
  together(own, [](auto of) {
    for (int lane = 0; lane < kWarpSize; ++lane)
      for (int value = 0; value < 8; ++value) {
        MatrixElement element = elementOfLoad(lane, value % 2, of(0).transposed);
        of(lane).values[value] = of(value / 2 * 8 + element.row).row[element.column];
      }
  });
  std::memcpy(to, own.values.data(), sizeof(own.values));
}

void multiplyAdd(float *c, const unsigned *a, const unsigned *b, bool isBF16) {
  struct {
    float *c;
    const unsigned *a, *b;
    bool isBF16;
  } own{c, a, b, isBF16};
  together(own, [](auto of) {
    float left[16][16], right[16][8], sums[16][8];
    auto valueOf = [&](const unsigned *words, int value) {
      return widen(words[value / 2] >> value % 2 * 16, of(0).isBF16);
    };
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (int value = 0; value < 8; ++value)
        left[elementOfA(lane, value).row][elementOfA(lane, value).column] =
            valueOf(of(lane).a, value);
      for (int value = 0; value < 4; ++value)
        right[elementOfB(lane, value).row][elementOfB(lane, value).column] =
            valueOf(of(lane).b, value);
    }
    for (int lane = 0; lane < kWarpSize; ++lane)
      for (int value = 0; value < 4; ++value)
        sums[elementOfC(lane, value).row][elementOfC(lane, value).column] = of(lane).c[value];
    for (int row = 0; row < 16; ++row)
      for (int step = 0; step < 16; ++step)
        for (int column = 0; column < 8; ++column)
          sums[row][column] += left[row][step] * right[step][column];
    for (int lane = 0; lane < kWarpSize; ++lane)
      for (int value = 0; value < 4; ++value)
        of(lane).c[value] = sums[elementOfC(lane, value).row][elementOfC(lane, value).column];
  });
}

} // namespace simulator
