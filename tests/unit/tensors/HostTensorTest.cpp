// Conversions between element types.
#include "runtime/tensors/HostTensor.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

namespace mw {
namespace {

using testing::ElementsAre;

std::vector<double> rounded(DType dtype, const std::vector<double> &values) {
  return HostTensor::of(dtype, {std::ssize(values)}, values).toDoubles();
}

/// The values of the bit patterns from 0 up to that of infinity.
std::vector<double> ladder(DType dtype, int64_t infinityBits) {
  HostTensor tensor = HostTensor::allocate(dtype, {infinityBits + 1});
  auto *bits = reinterpret_cast<uint16_t *>(tensor.data.get());
  std::iota(bits, bits + tensor.size(), 0);
  return tensor.toDoubles();
}

TEST(HostTensor, HalvesHaveTheirValues) {
  std::vector<double> values = ladder(DType::F16, 0x7C00);
  for (int bits = 0; bits < 0x7C00; ++bits)
    ASSERT_EQ(values[bits], bits < 1024 ? std::ldexp(bits, -24)
                                        : std::ldexp(1024 + bits % 1024, bits / 1024 - 25));
  EXPECT_EQ(values.back(), INFINITY);
}

TEST(HostTensor, EveryGapBetweenNarrowFloatsRoundsOnceToNearestEven) {
  for (auto [dtype, infinityBits] : {std::pair(DType::F16, 0x7C00), {DType::BF16, 0x7F80}}) {
    std::vector<double> values = ladder(dtype, infinityBits);
    for (int bits = 0; bits < infinityBits; ++bits) {
      double low = values[bits], high = values[bits + 1];
      double tie = low + (std::isinf(high) ? low - values[bits - 1] : high - low) / 2;
      double even = bits % 2 == 0 ? low : high;
      ASSERT_THAT(
          rounded(dtype, {low, std::nextafter(tie, 0), tie, -tie, std::nextafter(tie, high)}),
          ElementsAre(low, low, even, -even, high));
    }
  }
}

TEST(HostTensor, SpecialFloatsSurvive) {
  for (DType dtype : {DType::F16, DType::BF16, DType::F32})
    EXPECT_THAT(rounded(dtype, {NAN, -INFINITY, 1e300, 1e-300}),
                ElementsAre(testing::IsNan(), -INFINITY, INFINITY, 0));
}

TEST(HostTensor, FloatsBecomeIntegersBySaturating) {
  EXPECT_THAT(rounded(DType::I8, {-1.9, 1.9, 300, -300, NAN}), ElementsAre(-1, 1, 127, -128, 0));
  EXPECT_THAT(rounded(DType::Bool, {0, 0.5, -256}), ElementsAre(0, 1, 1));
}

TEST(HostTensor, NeitherSideNeedBeAligned) {
  std::vector<double> values{1, -2, 3};
  std::vector<std::byte> narrow(13), wide(25);
  convertElements(DType::F64, std::as_bytes(std::span(values)).data(), DType::I32, &narrow[1], 3);
  convertElements(DType::I32, &narrow[1], DType::F64, &wide[1], 3);
  EXPECT_TRUE(std::ranges::equal(std::span(wide).subspan(1), std::as_bytes(std::span(values))));
}

} // namespace
} // namespace mw
