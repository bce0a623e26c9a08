// Element types, shapes, quantities and spelling.
#include "support/DType.h"
#include "support/Quantity.h"
#include "support/Shape.h"
#include "support/Spelling.h"
#include "tests/unit/support/Refusal.h"

namespace mw {
namespace {

TEST(DType, ReadsWhatItPrints) {
  for (int number = 0; number <= static_cast<int>(DType::F64); ++number)
    EXPECT_EQ(parseDType(toString(static_cast<DType>(number))), static_cast<DType>(number));
}

TEST(DType, ReadsOtherSpellings) {
  EXPECT_EQ(parseDType(" BFloat16 "), DType::BF16);
  EXPECT_EQ(parseDType("fp32"), DType::F32);
  EXPECT_EQ(parseDType(""), std::nullopt);
  EXPECT_EQ(parseDType("f8"), std::nullopt);
}

TEST(DType, KnowsWidthsAndKinds) {
  EXPECT_EQ(byteWidth(DType::Bool), 1);
  EXPECT_EQ(byteWidth(DType::BF16), 2);
  EXPECT_TRUE(isFloat(DType::F16));
  EXPECT_FALSE(isFloat(DType::I64));
}

TEST(Shape, CountsPast32Bits) {
  EXPECT_EQ(elementCount(Shape{}), 1);
  EXPECT_EQ(elementCount(Shape{1 << 20, 1 << 20}), int64_t{1} << 40);
  EXPECT_EQ(rowMajorStrides(Shape{2, 3, 4}), (Shape{12, 4, 1}));
  EXPECT_EQ(formatShape(Shape{4, 64}), "[4, 64]");
  EXPECT_EQ(formatShape(Shape{}), "[]");
  EXPECT_EQ(roundUp(65, 64), 128);
}

TEST(Quantity, PrintsThreeFigures) {
  EXPECT_EQ(formatBytes(512), "512 B");
  EXPECT_EQ(formatBytes(int64_t{3} << 29), "1.50 GiB");
  EXPECT_EQ(formatCount(1.34e12, "FLOP"), "1.34 TFLOP");
  EXPECT_EQ(formatCount(135e6), "135 M");
  EXPECT_EQ(formatCount(7), "7");
}

TEST(Quantity, ReadsCounts) {
  EXPECT_EQ(parseCount("4096", "--length"), 4096);
  EXPECT_EQ(parseCount(" 128K", "--length"), 131072);
  EXPECT_EQ(parseCount("1.5M", "--length"), 3 << 19);
  for (const char *bad : {"", "0", "-4", "1.5", "4x", "nan", "inf", "99999999999999999999"})
    EXPECT_THAT([&] { parseCount(bad, "--length"); }, isRefusedWith("--length")) << bad;
}

TEST(Quantity, ReadsBytes) {
  EXPECT_EQ(parseBytes("16GiB", "--memory"), int64_t{16} << 30);
  EXPECT_EQ(parseBytes("16 g", "--memory"), int64_t{16} << 30);
  EXPECT_EQ(parseBytes("16GB", "--memory"), 16'000'000'000);
  for (const char *bad : {"", "GiB", "-1GiB", "16GiBs", "99EiB"})
    EXPECT_THAT([&] { parseBytes(bad, "--memory"); }, isRefusedWith("--memory")) << bad;
}

TEST(Spelling, SuggestsTheNearestWordOrListsAll) {
  std::vector<std::string> known{"batch", "length"};
  EXPECT_EQ(suggestion("lenght", known), "; did you mean 'length'?");
  EXPECT_EQ(suggestion("experts", known), "; expected one of batch, length");
  EXPECT_EQ(suggestion("batch", {}), "");
  EXPECT_EQ(trim(" \ta b\r\n"), "a b");
}

} // namespace
} // namespace mw
