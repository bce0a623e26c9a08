// Sort kernels against std::stable_sort, at sizes around those of the back ends' chunks.
#include "tests/unit/codegen/CompiledKernel.h"

#include <random>

namespace mw::test {
namespace {

MW_TEST_ON_EACH_ARCH(Sort);

/// Rows of random keys, of few distinct keys, of the type's extremes, and in descending order.
template <typename Key>
std::vector<Key> sortKeys(int64_t rows, int64_t n) {
  std::mt19937_64 random(n);
  using Limits = std::numeric_limits<Key>;
  std::vector<Key> keys;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t position = 0; position < n; ++position)
      keys.push_back(std::array{Key(random()), Key(random() % 5 - 2),
                                random() % 1024 == 0 ? Limits::min() : Limits::max(),
                                Key(n / 2 - position)}[row % 4]);
  return keys;
}

template <typename Key>
void checkSort(const std::string &arch, int64_t rows, int64_t n, int64_t k) {
  std::string type = llvm::formatv("tensor<{0}x{1}xi{2}>", rows, n, 8 * sizeof(Key));
  CompiledKernel kernel(
      arch, "%keys: " + type,
      llvm::formatv("mw.sort_kernel %keys : {0} -> tensor<{1}x{2}xi64>", type, rows, k));
  std::vector<Key> keys = sortKeys<Key>(rows, n);
  Shape expected;
  for (int64_t row = 0; row < rows; ++row) {
    Shape order(n);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t position) { return keys[row * n + position]; });
    expected.insert(expected.end(), order.begin(), order.begin() + k);
  }
  for (bool backwards : {false, true}) {
    GuardedMemory input(rows * n * sizeof(Key), !backwards),
        output(rows * k * sizeof(int64_t), !backwards);
    std::ranges::copy(keys, reinterpret_cast<Key *>(input.data()));
    kernel.launch({input.data(), output.data()}, backwards);
    EXPECT_TRUE(std::ranges::equal(expected,
                                   std::span(reinterpret_cast<int64_t *>(output.data()), rows * k)))
        << "the first " << k << " of " << type;
    if (isGpu(arch))
      break;
  }
}

TEST_P(Sort, ShortRows) {
  checkSort<int32_t>(GetParam(), 1, 1, 1);
  checkSort<int64_t>(GetParam(), 301, 3, 3);
  checkSort<int32_t>(GetParam(), 9, 100, 100);
}

TEST_P(Sort, FewOfEachRow) {
  checkSort<int32_t>(GetParam(), 70, 128, 8);
  checkSort<int64_t>(GetParam(), 4, 2500, 1);
  checkSort<int32_t>(GetParam(), 4, 2 * 16384 + 7, 50);
}

TEST_P(Sort, LongRowsAreMergedInStages) {
  int64_t chunk = isGpu(GetParam()) ? 2048 : 16384;
  checkSort<int32_t>(GetParam(), 4, 4 * chunk + 5, 4 * chunk + 5);
  checkSort<int64_t>(GetParam(), 4, 3 * chunk, chunk + 9);
}

} // namespace
} // namespace mw::test
