// Matmul kernels against plain loops.
#include "tests/unit/codegen/CompiledKernel.h"

#include <random>

namespace mw::test {
namespace {

using llvm::formatv;

MW_TEST_ON_EACH_ARCH(Matmul);

/// A product written as an einsum: the domain's letters, kept ones first, and each operand's.
struct Product {
  std::string letters;
  Shape domain;
  int contracted;
  std::string lhs, rhs;

  /// The strides of a dense operand, and its size.
  std::pair<Shape, int64_t> layout(const std::string &operand) const {
    Shape strides(domain.size(), 0);
    int64_t size = 1;
    for (char letter : llvm::reverse(operand)) {
      size_t dim = letters.find(letter);
      strides[dim] = std::exchange(size, size * domain[dim]);
    }
    return {strides, size};
  }
};

/// The epilogue adds a bias along the last kept dimension. The numbers are such that sums are
/// exact.
void check(const std::string &arch, const std::string &element, const Product &product) {
  auto [lhsStrides, lhsSize] = product.layout(product.lhs);
  auto [rhsStrides, rhsSize] = product.layout(product.rhs);
  Shape kept(product.domain.begin(), product.domain.end() - product.contracted);
  Shape biasStrides(kept.size(), 0), resultStrides = rowMajorStrides(kept);
  int64_t biasSize = kept.empty() ? 1 : kept.back();
  if (!kept.empty())
    biasStrides.back() = 1;

  Numbers lhs = randomNumbers(lhsSize, 1), rhs = randomNumbers(rhsSize, 2);
  Numbers bias = randomNumbers(biasSize, 3), expected;
  forEachPoint(kept, [&](const Shape &at) { expected.push_back(bias[dot(at, biasStrides)]); });
  resultStrides.resize(product.domain.size(), 0);
  forEachPoint(product.domain, [&](const Shape &at) {
    expected[dot(at, resultStrides)] += lhs[dot(at, lhsStrides)] * rhs[dot(at, rhsStrides)];
  });
  for (double &sum : expected)
    sum = roundedTo(element, sum);

  std::string sum = element == "f64" ? "f64" : "f32";
  std::string lhsType = tensorOf(lhsSize, element), rhsType = tensorOf(rhsSize, element);
  std::string ending = sum == element ? "mw.yield %r : " + sum
                                      : formatv("%n = arith.truncf %r : f32 to {0}\n"
                                                "mw.yield %n : {0}",
                                                element)
                                            .str();
  std::string text = formatv(
      R"(%y = mw.matmul_kernel {0} contract {1} %x <{2}>, %w <{3}> : {4}, {5} -> {6} {{
         ^bb0(%sum: {7}):
           %b = mw.load %bias <{8}> : {9}
           %r = arith.addf %sum, %b : {7}
           {10}
         })",
      formatShape(product.domain), product.contracted, formatShape(lhsStrides),
      formatShape(rhsStrides), lhsType, rhsType, tensorOf(elementCount(kept), element), sum,
      formatShape(biasStrides), tensorOf(biasSize, sum), ending);
  CompiledKernel kernel(
      arch, formatv("%x: {0}, %w: {1}, %bias: {2}", lhsType, rhsType, tensorOf(biasSize, sum)),
      text);
  EXPECT_TRUE(near(kernel.run({lhs, rhs, bias})[0], expected)) << text;
  EXPECT_EQ(kernel.flops, 2 * elementCount(product.domain));
  EXPECT_EQ(kernel.plan.flops, kernel.flops);
}

TEST_P(Matmul, EachTypeAndLayout) {
  check(GetParam(), "f32", {"mnk", {19, 53, 45}, 1, "mk", "nk"});
  check(GetParam(), "f64", {"mnk", {19, 53, 45}, 1, "km", "nk"});
  check(GetParam(), "bf16", {"mnk", {19, 53, 45}, 1, "mk", "kn"});
  check(GetParam(), "f16", {"nmk", {53, 19, 120}, 1, "mk", "kn"});
}

TEST_P(Matmul, EvenDepthsInBF16) {
  for (const char *left : {"mk", "km"})
    for (const char *right : {"nk", "kn"})
      check(GetParam(), "bf16", {"mnk", {45, 70, left[0] == right[0] ? 1602 : 66}, 1, left, right});
  check(GetParam(), "bf16", {"mnjk", {20, 21, 3, 2}, 2, "kmj", "njk"});
  check(GetParam(), "bf16", {"mnk", {20, 21, 2}, 1, "mk", "nk"});
  check(GetParam(), "bf16", {"mnk", {7, 37, 86}, 1, "mk", "nk"});
  check(GetParam(), "bf16", {"mnjk", {1, 37, 3, 18}, 2, "mjk", "njk"});
}

TEST_P(Matmul, OddDepthsInBF16) {
  for (const char *left : {"mk", "km"})
    for (const char *right : {"nk", "kn"})
      check(GetParam(), "bf16", {"mnk", {45, 70, left[0] == right[0] ? 1601 : 65}, 1, left, right});
  check(GetParam(), "bf16", {"mnk", {20, 21, 3}, 1, "mk", "nk"});
}

TEST_P(Matmul, SeveralBlocksOfEachDimension) {
  check(GetParam(), "f32", {"mnk", {27, 50, 1601}, 1, "mk", "nk"});
  check(GetParam(), "bf16", {"mnk", {10, 17, 801}, 1, "km", "kn"});
  check(GetParam(), "f32", {"mnk", {19, 1025, 1030}, 1, "mk", "nk"});
  check(GetParam(), "f32", {"mnk", {270, 401, 3}, 1, "mk", "nk"});
}

TEST_P(Matmul, FewRowsWithRaggedStreams) {
  for (const char *right : {"nk", "kn"}) {
    check(GetParam(), "f32", {"mnk", {1, 1043, 203}, 1, "mk", right});
    check(GetParam(), "f32", {"mnk", {7, 259, 131}, 1, "mk", right});
    check(GetParam(), "bf16", {"mnk", {3, 301, 134}, 1, "mk", right});
  }
  check(GetParam(), "f64", {"mhdk", {2, 5, 8, 70}, 1, "mk", "hkd"});
}

/// On a GPU, these have a kernel of their own, and the others have cuBLAS add the bias.
TEST_P(Matmul, AlignedProducts) {
  for (int64_t rows : {1, 4, 24}) {
    check(GetParam(), "bf16", {"mnk", {rows, 40, 520}, 1, "mk", "nk"});
    check(GetParam(), "f32", {"mnk", {rows, 40, 136}, 1, "mk", "nk"});
  }
  check(GetParam(), "f16", {"blnhd", {2, 2, 9, 3, 16}, 2, "blhd", "nhd"});
}

TEST_P(Matmul, AddsToARunningSum) {
  CompiledKernel kernel(GetParam(),
                        "%x: tensor<384xbf16>, %w: tensor<512xbf16>, %old: tensor<768xf32>", R"(
    %y = mw.matmul_kernel [24, 32, 16] contract 1 %x <[1, 0, 24]>, %w <[0, 1, 32]>
        : tensor<384xbf16>, tensor<512xbf16> -> tensor<768xf32> {
    ^bb0(%sum: f32):
      %before = mw.load %old <[32, 1]> : tensor<768xf32>
      %after = arith.addf %before, %sum : f32
      mw.yield %after : f32
    })");
  Numbers x = randomNumbers(384, 1), w = randomNumbers(512, 2), old = randomNumbers(768, 3);
  Numbers expected = old;
  forEachPoint({24, 32, 16}, [&](const Shape &at) {
    expected[32 * at[0] + at[1]] += x[at[0] + 24 * at[2]] * w[at[1] + 32 * at[2]];
  });
  EXPECT_TRUE(near(kernel.run({x, w, old})[0], expected));
  EXPECT_EQ(kernel.plan.kernel.stages.size(), 1);
}

TEST_P(Matmul, FewRowsInSlicesOfTheDepth) {
  check(GetParam(), "f32", {"mnk", {19, 45, 1163}, 1, "mk", "nk"});
  check(GetParam(), "bf16", {"mnk", {9, 37, 1610}, 1, "mk", "nk"});
  check(GetParam(), "f32", {"mnhd", {6, 21, 17, 48}, 2, "hmd", "nhd"});
}

// One running sum for each lane would be off by 1e-4 or more.
TEST_P(Matmul, LongDotProductsStayAccurate) {
  if (isGpu(GetParam()))
    GTEST_SKIP() << "the order of that sum is cuBLAS's";
  constexpr int64_t kDepth = 1 << 21;
  CompiledKernel kernel(GetParam(), "%x: " + tensorOf(kDepth, "f32"),
                        formatv(R"(%y = mw.matmul_kernel [{0}] contract 1 %x <[1]>, %x <[1]>
                                       : {1}, {1} -> tensor<1xf32> {{
                                   ^bb0(%sum: f32):
                                     mw.yield %sum : f32
                                   })",
                                kDepth, tensorOf(kDepth, "f32")));
  double term = roundedTo("f32", 0.3), expected = kDepth * term * term;
  EXPECT_NEAR(kernel.run({Numbers(kDepth, term)})[0][0], expected, 2e-5 * expected);
}

TEST_P(Matmul, FactoredDimensions) {
  check(GetParam(), "f32", {"blhgde", {2, 5, 2, 3, 16, 24}, 1, "ble", "hgde"});
  check(GetParam(), "f32", {"blhde", {2, 5, 3, 32, 32}, 1, "lbe", "hed"});
  check(GetParam(), "f32", {"blehgd", {2, 5, 24, 2, 3, 16}, 3, "blhgd", "eghd"});
  check(GetParam(), "f32", {"bhqkd", {2, 3, 9, 10, 5}, 1, "bqhd", "bkhd"});
}

TEST_P(Matmul, DegenerateShapes) {
  check(GetParam(), "f32", {"nk", {100, 70}, 1, "k", "nk"});
  check(GetParam(), "f32", {"mnk", {100, 1, 70}, 1, "mk", "kn"});
  check(GetParam(), "f32", {"k", {33}, 1, "k", "k"});
  check(GetParam(), "f32", {"mn", {9, 21}, 0, "m", "n"});
  check(GetParam(), "f32", {"mnbk", {3, 5, 4, 6}, 1, "bmk", "bnk"});
  check(GetParam(), "f32", {"mznjk", {3, 2, 5, 4, 6}, 2, "mjk", "nk"});
}

TEST_P(Matmul, RandomProducts) {
  std::mt19937 random(7);
  for (int trial = 0; trial < 8; ++trial) {
    Product product{"abcde", {}, static_cast<int>(random() % 4), "", ""};
    for (char letter : product.letters) {
      product.domain.push_back(Shape{1, 2, 3, 5, 8, 16}[random() % 6]);
      auto owners = 1 + random() % 3;
      if (owners & 1)
        product.lhs.insert(random() % (product.lhs.size() + 1), 1, letter);
      if (owners & 2)
        product.rhs.insert(random() % (product.rhs.size() + 1), 1, letter);
    }
    check(GetParam(), trial % 2 ? "f32" : "f64", product);
  }
}

TEST_P(Matmul, WorkspaceDoesNotGrowWithTheOperands) {
  CompiledKernel kernel(GetParam(), "%x: tensor<65536x16384xbf16>", R"(
    %y = mw.matmul_kernel [65536, 65536, 16384] contract 1 %x <[16384, 0, 1]>, %x <[0, 16384, 1]>
        : tensor<65536x16384xbf16>, tensor<65536x16384xbf16> -> tensor<65536x65536xf32> {
    ^bb0(%sum: f32):
      mw.yield %sum : f32
    })");
  EXPECT_LT(kernel.plan.kernel.localBytes + kernel.plan.kernel.sharedBytes, 2 << 20);
}

} // namespace
} // namespace mw::test
