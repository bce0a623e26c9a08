#include "jobs/report/Comparison.h"

#include <gtest/gtest.h>

namespace mw {

TEST(Comparison, UnsignedValuesDifferInTheirLastBitAndAreShownAsPositive) {
  auto holding = [](uint64_t value) {
    HostTensor tensor = HostTensor::allocate(DType::U64, {1});
    std::memcpy(tensor.data.get(), &value, sizeof(value));
    return tensor;
  };
  EXPECT_FALSE(compare("x", holding(UINT64_MAX), holding(UINT64_MAX), 0.1).firstWrong);
  Comparison::Element wrong =
      compare("x", holding(UINT64_MAX - 1), holding(UINT64_MAX), 0.1).firstWrong.value();
  EXPECT_EQ(wrong.expected, 0x1p64);
}

} // namespace mw
