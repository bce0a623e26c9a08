// Attention kernels against a dense softmax.
#include "tests/unit/codegen/cpu/CompiledKernel.h"

namespace mw::test {
namespace {

using llvm::formatv;

MW_TEST_ON_EACH_ARCH(Attention);

/// A mask over `%i` and `%j`, the positions of the query and the key, which leaves `%sees`.
struct Mask {
  std::string text;
  std::function<bool(int64_t, int64_t)> sees;
};

const Mask kNone{"", [](int64_t, int64_t) { return true; }};
const Mask kCausal{"%sees = arith.cmpi sge, %i, %j : i64",
                   [](int64_t i, int64_t j) { return i >= j; }};

struct Problem {
  int64_t batch = 1, heads = 1, groups = 1, queries = 1, keys = 1, d = 8, e = 8, block = 256;
  std::string element = "f32";
  Mask mask = kNone;
  /// Adds (j - i) / 8 to each score.
  bool biased = false;
  bool normalise = true;
  /// Left empty, these are counted from 0, or random.
  Numbers rows, columns, q, k, v, output, max, sum;

  int64_t states() const { return batch * queries * heads * groups; }
  std::string wide() const { return element == "f64" ? "f64" : "f32"; }

  void fillIn();
  CompiledKernel compile(const std::string &arch) const;
  std::vector<Numbers> expected() const;
};

void Problem::fillIn() {
  auto orElse = [](Numbers &given, Numbers usual) { given = given.empty() ? usual : given; };
  orElse(rows, counting(queries));
  orElse(columns, counting(keys));
  orElse(q, randomNumbers(states() * d, 1));
  orElse(k, randomNumbers(batch * keys * heads * d, 2));
  orElse(v, randomNumbers(batch * keys * heads * e, 3));
}

CompiledKernel Problem::compile(const std::string &arch) const {
  std::string qType = tensorOf(states() * d, element);
  std::string kType = tensorOf(batch * keys * heads * d, element);
  std::string vType = tensorOf(batch * keys * heads * e, element);
  std::string outputType = tensorOf(states() * e, wide()), rowType = tensorOf(states(), wide());
  std::string arguments = formatv("%q: {0}, %k: {1}, %v: {2}, %rows: {3}, %columns: {4}", qType,
                                  kType, vType, tensorOf(queries, "i64"), tensorOf(keys, "i64"));
  std::string state;
  if (!output.empty()) {
    arguments += formatv(", %o: {0}, %m: {1}, %s: {1}", outputType, rowType);
    state = formatv("state (%o, %m, %s : {0}, {1}, {1})", outputType, rowType);
  }
  std::string positions = formatv("%i = mw.load %rows <[0, 0, 0, 1, 0]> : {0}\n"
                                  "%j = mw.load %columns <[0, 0, 0, 0, 1]> : {1}\n",
                                  tensorOf(queries, "i64"), tensorOf(keys, "i64"));
  std::string score = formatv(R"(^bb0(%x: {0}): {1}
                                 %distance = arith.subi %j, %i : i64
                                 %real = arith.sitofp %distance : i64 to {0}
                                 %slope = arith.constant 0.125 : {0}
                                 %y = math.fma %real, %slope, %x : {0}
                                 mw.yield %y : {0})",
                              wide(), positions);
  return {arch, arguments,
          formatv("%r:3 = mw.attention_kernel {0} block {1} scale 0.5 {2} %q <{3}>, %k <{4}>, "
                  "%v <{5}> {6} : {7}, {8}, {9} -> {10}, {11}, {11} score {{{12}} mask {{{13}}",
                  listOf({batch, heads, groups, queries, keys, d, e}), block,
                  normalise ? "normalise" : "",
                  listOf(rowMajorStrides(Shape{batch, queries, heads, groups, d})),
                  listOf(rowMajorStrides(Shape{batch, keys, heads, d})),
                  listOf(rowMajorStrides(Shape{batch, keys, heads, e})), state, qType, kType, vType,
                  normalise ? tensorOf(states() * e, element) : outputType, rowType,
                  biased ? score : "",
                  mask.text.empty() ? "" : positions + mask.text + "\nmw.yield %sees : i1")};
}

std::vector<Numbers> Problem::expected() const {
  Numbers outputs, maxima, sums;
  forEachPoint({batch, queries, heads, groups}, [&](const Shape &at) {
    auto row = std::ssize(maxima);
    std::vector<std::pair<int64_t, double>> seen;
    double largest = max.empty() ? -INFINITY : max[row];
    for (int64_t key = 0; key < keys; ++key) {
      if (!mask.sees(std::llround(rows[at[1]]), std::llround(columns[key])))
        continue;
      int64_t place = (at[0] * keys + key) * heads + at[2];
      double score = biased ? (columns[key] - rows[at[1]]) / 8 : 0;
      for (int64_t index = 0; index < d; ++index)
        score += 0.5 * q[row * d + index] * k[place * d + index];
      seen.emplace_back(place, score);
      largest = std::max(largest, score);
    }
    double kept = max.empty() || std::isinf(max[row]) ? 0 : std::exp(max[row] - largest);
    double total = kept == 0 ? 0 : kept * sum[row];
    for (auto [place, score] : seen)
      total += std::exp(score - largest);
    for (int64_t index = 0; index < e; ++index) {
      double value = kept == 0 ? 0 : kept * output[row * e + index];
      for (auto [place, score] : seen)
        value += std::exp(score - largest) * v[place * e + index];
      outputs.push_back(normalise && total != 0 ? value / total : value);
    }
    maxima.push_back(largest);
    sums.push_back(total);
  });
  return {outputs, maxima, sums};
}

/// Gives the pairs of query and key that the kernel worked on.
int64_t check(const std::string &arch, Problem problem) {
  problem.fillIn();
  SCOPED_TRACE(formatv("{0} queries, {1} keys, block {2}, {3}: {4}", problem.queries, problem.keys,
                       problem.block, problem.element, problem.mask.text)
                   .str());
  CompiledKernel kernel = problem.compile(arch);
  std::vector<Numbers> arguments{problem.q, problem.k, problem.v, problem.rows, problem.columns};
  std::map<size_t, size_t> inPlace;
  if (!problem.output.empty()) {
    arguments.insert(arguments.end(), {problem.output, problem.max, problem.sum});
    inPlace = {{0, 5}, {1, 6}, {2, 7}};
  }
  std::vector<Numbers> actual = kernel.run(arguments, inPlace), expected = problem.expected();
  double slack = 32 * epsilonOf(problem.wide());
  EXPECT_TRUE(near(actual[0], expected[0], slack, slack + epsilonOf(problem.element) / 2));
  EXPECT_TRUE(near(actual[1], expected[1], slack, slack));
  EXPECT_TRUE(near(actual[2], expected[2], slack, slack));
  EXPECT_LE(kernel.plan.queryTile, problem.block);
  EXPECT_LE(kernel.plan.keyTile, problem.block);
  if (problem.mask.text.empty())
    EXPECT_EQ(kernel.flops, kernel.plan.flops);
  return kernel.flops / (2 * (problem.d + problem.e));
}

TEST_P(Attention, OddSizesInEachType) {
  for (const char *element : {"f32", "f64", "bf16", "f16"})
    check(GetParam(), {2, 2, 3, 21, 29, 5, 19, 16, element, kCausal});
  check(GetParam(), {.queries = 201, .keys = 211, .d = 20, .e = 33, .block = 100000});
  check(GetParam(), {.groups = 4, .queries = 1, .keys = 9, .d = 1, .e = 1, .biased = true});
  check(GetParam(), {.queries = 5, .keys = 5, .block = 1, .mask = kCausal, .biased = true});
}

TEST_P(Attention, MergesIntoStateInPlace) {
  Problem problem{.heads = 2, .queries = 70, .keys = 40, .e = 30, .block = 32, .mask = kCausal};
  problem.columns = counting(40, 20);
  problem.output = randomNumbers(140 * 30, 4);
  problem.max = randomNumbers(140, 5);
  problem.sum = counting(140, 1);
  for (int64_t row : {0, 139}) {
    std::fill_n(problem.output.begin() + row * 30, 30, 0);
    problem.max[row] = -INFINITY;
    problem.sum[row] = 0;
  }
  check(GetParam(), problem);
  problem.normalise = false;
  check(GetParam(), problem);
}

TEST_P(Attention, UnseenGarbageHasNoEffect) {
  Problem problem{.queries = 12, .keys = 16, .mask = kCausal};
  problem.rows = counting(12, -2);
  problem.fillIn();
  std::fill(problem.k.begin() + 10 * problem.d, problem.k.end(), NAN);
  // The last query sees key 9, and is the only one that it may spoil.
  std::fill(problem.v.begin() + 9 * problem.e, problem.v.end(), NAN);
  check(GetParam(), problem);
}

TEST_P(Attention, ScoresFarApart) {
  for (const Numbers &k : {Numbers{0, 200, -2e30}, Numbers{-2e30, 200, 0}})
    check(GetParam(), {.keys = 3, .d = 1, .e = 1, .block = 1, .q = {1}, .k = k, .v = {1, 2, 3}});
}

TEST_P(Attention, SkipsExactlyTheEmptyTiles) {
  const Mask window{R"(%size = arith.constant 11 : i64
                       %distance = arith.subi %i, %j : i64
                       %near = arith.cmpi slt, %distance, %size : i64
                       %before = arith.cmpi ule, %j, %i : i64
                       %sees = arith.andi %near, %before : i1)",
                    [](int64_t i, int64_t j) { return j <= i && i - j < 11; }};
  const Mask documents{R"(%size = arith.constant 20 : i64
                          %mine = arith.divsi %i, %size : i64
                          %its = arith.divsi %j, %size : i64
                          %other = arith.cmpi ne, %mine, %its : i64
                          %true = arith.constant true
                          %same = arith.xori %other, %true : i1
                          %first = arith.cmpi eq, %j, %size : i64
                          %sees = arith.select %first, %true, %same : i1)",
                       [](int64_t i, int64_t j) { return i / 20 == j / 20 || j == 20; }};
  Numbers zigzag = counting(32);
  llvm::append_range(zigzag, counting(32, 96));
  for (const Mask &mask : {kCausal, window, documents}) {
    std::set<std::pair<int64_t, int64_t>> tiles;
    forEachPoint({64, 64}, [&](const Shape &at) {
      if (mask.sees(std::llround(zigzag[at[0]]), 8 + at[1]))
        tiles.emplace(at[0] / 4, at[1] / 4);
    });
    Problem problem{.queries = 64, .keys = 64, .block = 4, .mask = mask};
    problem.rows = zigzag;
    problem.columns = counting(64, 8);
    EXPECT_EQ(check(GetParam(), problem), 16 * std::ssize(tiles));
  }
}

TEST_P(Attention, MasksThatIntervalsCannotFollow) {
  const Mask parity{R"(%both = arith.xori %i, %j : i64
                       %sees = arith.trunci %both : i64 to i1)",
                    [](int64_t i, int64_t j) { return (i ^ j) % 2 == 1; }};
  const Mask wrapping{R"(%a = arith.trunci %i : i64 to i8
                         %b = arith.trunci %j : i64 to i8
                         %both = arith.addi %a, %b : i8
                         %sees = arith.cmpi slt, %both, %a : i8)",
                      [](int64_t i, int64_t j) { return i + j > 127; }};
  const Mask unsignedDistance{R"(%size = arith.constant 3 : i64
                                 %distance = mw.index <[0, 0, 0, 1, -1]>
                                 %sees = arith.cmpi ult, %distance, %size : i64)",
                              [](int64_t i, int64_t j) { return j <= i && i - j < 3; }};
  for (const Mask &mask : {parity, wrapping, unsignedDistance})
    check(GetParam(), {.queries = 90, .keys = 90, .block = 8, .mask = mask});
}

// With scores of 0, each output is the mean of the values that its query sees.
TEST_P(Attention, LoadedMasksAndValuesWithKeysInnermost) {
  CompiledKernel kernel(GetParam(),
                        "%zero: tensor<1xf32>, %v: tensor<20x110xf32>, %real: tensor<110xi1>, "
                        "%allowed: tensor<2x50x110xi1>",
                        R"(
    %r:3 = mw.attention_kernel [1, 1, 2, 50, 110, 200, 20] block 32 scale 1.0 normalise
        %zero <[0, 0, 0, 0, 0]>, %zero <[0, 0, 0, 0]>, %v <[0, 1, 0, 110]>
        : tensor<1xf32>, tensor<1xf32>, tensor<20x110xf32>
        -> tensor<50x2x20xf32>, tensor<50x2xf32>, tensor<50x2xf32> score {} mask {
      %a = mw.load %real <[0, 0, 0, 0, 1]> : tensor<110xi1>
      %b = mw.load %allowed <[0, 0, 5500, 110, 1]> : tensor<2x50x110xi1>
      %sees = arith.andi %a, %b : i1
      mw.yield %sees : i1
    })");
  Numbers real(110, 1), allowed, expected;
  std::fill_n(real.begin(), 35, 0);
  forEachPoint({2, 50, 110}, [&](const Shape &at) {
    allowed.push_back(at[0] == 0 || (at[2] < 64 && (at[1] + at[2]) % 3 == 0));
  });
  forEachPoint({50, 2, 20}, [&](const Shape &at) {
    double total = 0, count = 0;
    for (int64_t key = 0; key < 110; ++key) {
      double sees = real[key] * allowed[dot(at, {110, 5500, 0}) + key];
      total += sees * (110 * at[2] + key);
      count += sees;
    }
    expected.push_back(total / count);
  });
  EXPECT_TRUE(
      near(kernel.run({{0}, counting(2200), real, allowed})[0], expected, 0, epsilonOf("f32")));
  // The first tile of keys is skipped for both groups, and the last two for the second.
  EXPECT_EQ(kernel.flops, 2 * 220 * 50 * (78 + 32));
}

TEST_P(Attention, LongSequencesNeedLittleWorkspace) {
  Problem problem{.queries = 131072, .keys = 131072, .d = 64, .e = 64, .block = 131072};
  Kernel kernel = problem.compile(GetParam()).plan.kernel;
  EXPECT_LT(kernel.localBytes + kernel.sharedBytes, 1 << 20);
}

} // namespace
} // namespace mw::test
