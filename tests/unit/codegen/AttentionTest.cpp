// Attention kernels and their gradients against a dense softmax.
#include "tests/unit/codegen/AttentionProblem.h"

namespace mw::test {
namespace {

MW_TEST_ON_EACH_ARCH(Attention);

TEST_P(Attention, OddSizesInEachType) {
  for (const char *element : {"f32", "f64", "bf16", "f16"})
    check(GetParam(), {2, 2, 3, 21, 29, 5, 19, 16, element, kCausal});
  check(GetParam(), {.queries = 201, .keys = 211, .d = 20, .e = 33, .block = 100000});
  check(GetParam(), {.groups = 4, .queries = 1, .keys = 9, .d = 1, .e = 1, .biased = true});
  check(GetParam(), {.queries = 5, .keys = 5, .block = 1, .mask = kCausal, .biased = true});
}

TEST_P(Attention, EvenHeadsInBF16) {
  Problem problem{2, 1, 2, 53, 101, 34, 19, 256, "bf16", kCausal};
  check(GetParam(), problem);
  problem.rows = counting(53, 40);
  problem.biased = true;
  problem.fillIn();
  std::fill_n(problem.v.begin() + 93 * problem.e, 8 * problem.e, NAN);
  check(GetParam(), problem);
  check(GetParam(), {.queries = 30, .keys = 33, .d = 2, .block = 15, .element = "bf16"});
}

TEST_P(Attention, OneQueryOverAHalfFilledCache) {
  for (const char *element : {"f32", "bf16"}) {
    Problem problem{.heads = 2,
                    .groups = 4,
                    .keys = 1100,
                    .d = 16,
                    .e = 16,
                    .element = element,
                    .mask = kCausal,
                    .rows = {600}};
    problem.fillIn();
    for (Numbers *cache : {&problem.k, &problem.v})
      std::fill(cache->begin() + 601 * 32, cache->end(), NAN);
    EXPECT_LT(check(GetParam(), problem), 8 * 700);
  }
}

TEST_P(Attention, DropoutLeavesTheStatisticsAlone) {
  check(GetParam(), {.groups = 2, .queries = 53, .keys = 101, .mask = kCausal, .drops = true});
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
  problem.element = "bf16";
  check(GetParam(), problem);
}

TEST_P(Attention, ScoresFarApart) {
  for (const Numbers &k : {Numbers{0, 200, -2e30}, Numbers{-2e30, 200, 0}})
    check(GetParam(), {.keys = 3, .d = 1, .e = 1, .block = 1, .q = {1}, .k = k, .v = {1, 2, 3}});
  check(GetParam(), {.keys = 3,
                     .d = 1,
                     .e = 1,
                     .element = "bf16",
                     .q = {1},
                     .k = {0, 0x1.2p100, 200},
                     .v = {1, 2, 3}});
}

/// Enough keys that a CPU weighs them speculatively. Each score has `trend(key)` added.
Problem withTrend(const char *element, int64_t d, const std::function<double(int64_t)> &trend) {
  Problem problem{.queries = 50, .keys = 500, .d = d, .element = element};
  problem.fillIn();
  for (int64_t query = 0; query < problem.queries; ++query)
    problem.q[query * d] = 2;
  for (int64_t key = 0; key < problem.keys; ++key)
    problem.k[key * d] = trend(key);
  return problem;
}

TEST_P(Attention, MaximaThatCreepOrLeap) {
  for (auto [element, d] : {std::pair{"f32", 20}, {"bf16", 32}, {"f64", 8}}) {
    check(GetParam(), withTrend(element, d, [](int64_t key) { return key / 24; }));
    check(GetParam(), withTrend(element, d, [](int64_t key) { return key == 300 ? 128 : 0; }));
  }
  Problem problem = withTrend("f32", 16, [](int64_t key) { return key / 100; });
  problem.normalise = false;
  problem.mask = kCausal;
  problem.rows = counting(50, 400);
  check(GetParam(), problem);
}

TEST_P(Attention, NoQueryDependsOnItsNeighboursMaxima) {
  Problem problem = withTrend("f32", 16, [](int64_t key) { return key / 128; });
  CompiledKernel kernel = problem.compile(GetParam());
  auto outputsAfterTheFirst = [&] {
    Numbers all = kernel.run({problem.q, problem.k, problem.v, problem.rows, problem.columns})[0];
    return Numbers(all.begin() + problem.e, all.end());
  };
  Numbers before = outputsAfterTheFirst();
  // The first query's maximum now leaps three times.
  problem.q[0] = 64;
  EXPECT_EQ(outputsAfterTheFirst(), before);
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
  const Mask band{R"(%size = arith.constant 9 : i64
                     %difference = arith.subi %i, %j : i64
                     %distance = math.absi %difference : i64
                     %sees = arith.cmpi slt, %distance, %size : i64)",
                  [](int64_t i, int64_t j) { return std::abs(i - j) < 9; }};
  Numbers zigzag = counting(32);
  llvm::append_range(zigzag, counting(32, 96));
  for (const Mask &mask : {kCausal, window, documents, band}) {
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
  // The first tile of keys is skipped for both groups, and on a CPU the last two for the second.
  EXPECT_EQ(kernel.flops, 2 * 220 * 50 * (78 + (isGpu(GetParam()) ? 78 : 32)));
}

TEST_P(Attention, LongSequencesNeedLittleWorkspace) {
  Problem problem{.queries = 131072, .keys = 131072, .d = 64, .e = 64, .block = 131072};
  Kernel kernel = problem.compile(GetParam()).plan.kernel;
  EXPECT_LT(kernel.localBytes + kernel.sharedBytes, 1 << 20);
}

//===------------------------------------------------------------------------------------------===//
// Gradients
//===------------------------------------------------------------------------------------------===//

TEST_P(Attention, GradientsOfOddSizesInEachType) {
  checkGradient(GetParam(), {2, 2, 3, 21, 29, 5, 19, 16, "bf16", kCausal});
  checkGradient(GetParam(), {1, 2, 1, 101, 50, 70, 33, 256, "f16"}, Start::FromState);
  checkGradient(GetParam(), {1, 1, 2, 29, 21, 19, 5, 8, "f64", kCausal, true, true});
  checkGradient(GetParam(), {.groups = 4, .d = 1, .e = 1, .biased = true});
}

TEST_P(Attention, GradientsOfEvenHeadsInBF16) {
  checkGradient(GetParam(), {2, 1, 2, 101, 53, 34, 18, 256, "bf16", kCausal}, Start::FromState);
  checkGradient(GetParam(), {1, 2, 1, 31, 47, 2, 70, 15, "bf16", kNone, true});
  checkGradient(GetParam(), {.element = "bf16"});

  Problem problem{.queries = 13, .keys = 17, .element = "bf16", .mask = kCausal};
  problem.rows = counting(13, -2);
  problem.fillIn();
  std::fill(problem.v.begin() + 11 * problem.e, problem.v.end(), NAN);
  checkGradient(GetParam(), problem);
}

TEST_P(Attention, UsualHeadsInSixteenBits) {
  for (auto [size, element] : {std::pair{64, "bf16"}, {80, "f16"}, {128, "bf16"}, {256, "f16"}}) {
    Problem problem{.groups = 2,
                    .queries = 75,
                    .keys = 150,
                    .d = size,
                    .e = size,
                    .element = element,
                    .mask = kCausal,
                    .drops = size == 80};
    problem.rows = counting(75, 75);
    problem.fillIn();
    for (double &value : problem.q)
      value /= 8;
    check(GetParam(), problem);
    checkGradient(GetParam(), problem, Start::InPlace);
  }
}

TEST_P(Attention, GradientsOfOneHeadAreSplitIntoRounds) {
  Problem problem{.groups = 2, .queries = 130, .keys = 530, .d = 3, .e = 2, .block = 24};
  problem.mask = kCausal;
  problem.drops = true;
  problem.rows = counting(130, 380);
  Kernel kernel = checkGradient(GetParam(), problem, Start::InPlace).plan.kernel;
  EXPECT_EQ(kernel.stages.size(), isGpu(GetParam()) ? 2U : 4U);
}

TEST_P(Attention, GradientsTakeKeysInSeveralBatches) {
  Problem problem{.queries = 3, .keys = 250, .d = 9, .e = 1000};
  problem.v = randomNumbers(250 * 1000, 3);
  for (double &value : problem.v)
    value /= 32;
  checkGradient(GetParam(), problem);
}

TEST_P(Attention, UnseenGarbageHasNoGradient) {
  Problem problem{.queries = 12, .keys = 16, .mask = kCausal};
  problem.rows = counting(12, -2);
  problem.fillIn();
  std::fill(problem.v.begin() + 10 * problem.e, problem.v.end(), NAN);
  checkGradient(GetParam(), problem);
}

TEST_P(Attention, LongGradientsNeedLittleWorkspaceAndHaveManyTasks) {
  Problem problem{.heads = 3, .queries = 131072, .keys = 131072, .d = 64, .e = 64};
  Kernel kernel = compileGradient(GetParam(), problem, false).plan.kernel;
  EXPECT_LT(kernel.localBytes + kernel.sharedBytes, 1 << 20);
  EXPECT_GE(kernel.stages[0].tasks, 32);
}

} // namespace
} // namespace mw::test
