// The attention kernels' tilings for tensor cores.
#include "tests/unit/codegen/AttentionProblem.h"
#include "tests/unit/support/ScopedVariable.h"

namespace mw::test {
namespace {

class TensorCores : public OnEachArch {
  void SetUp() override {
    if (!isGpu(GetParam()))
      GTEST_SKIP() << "only a GPU has a table of tilings";
  }
};
INSTANTIATE_TEST_SUITE_P(On, TensorCores, testing::ValuesIn(OnEachArch::architectures()));

/// Has skipped, partial and full tiles, and a short last tile on both sides. The rows' groups
/// straddle the tiles.
Problem raggedProblem(int64_t d, int64_t e, const std::string &element, StringRef pass,
                      StringRef entry) {
  Problem problem{.heads = 2,
                  .groups = 3,
                  .queries = 70,
                  .keys = 300,
                  .d = d,
                  .e = e,
                  .element = element,
                  .mask = kCausal,
                  .rows = counting(70, 170)};
  problem.onGpu.tilings =
      formatv(R"({{"{0}": [{{"head": {1}, {2}}]})", pass, std::max(d, e), entry);
  problem.fillIn();
  for (double &value : problem.q)
    value /= 8;
  std::fill(problem.v.begin() + 240 * problem.heads * e, problem.v.end(), NAN);
  return problem;
}

TEST_P(TensorCores, EveryKindOfForwardTilingIsRight) {
  // Two tiles of rows for each warp; a deep pipeline; warps that divide the keys; split keys.
  for (auto [d, e, element, entry] : std::vector<std::tuple<int, int, const char *, const char *>>{
           {32, 24, "bf16", R"("rows": 128, "keys": 128, "warps": 4, "stages": 1, "blocks": 1)"},
           {24, 80, "f16", R"("rows": 64, "keys": 32, "warps": 4, "stages": 3, "blocks": 1)"},
           {8, 40, "bf16", R"("rows": 32, "keys": 64, "warps": 8, "stages": 2, "blocks": 1)"},
           {16, 7, "f16", R"("rows": 64, "keys": 16, "warps": 1, "stages": 2, "blocks": 64)"}}) {
    Problem problem = raggedProblem(d, e, element, "forward", entry);
    // The last queries of the second head see garbage, and only they may be spoilt.
    std::fill_n(problem.v.begin() + (2 * 236 + 1) * e, e, NAN);
    problem.output = randomNumbers(problem.states() * e, 4);
    problem.max = randomNumbers(problem.states(), 5);
    problem.sum = counting(problem.states(), 1);
    problem.normalise = d != 24;
    check(GetParam(), problem);
  }
}

TEST_P(TensorCores, EveryKindOfBackwardTilingIsRight) {
  // Two tiles of keys for each warp; uneven parts; a kernel of their own for the queries.
  for (auto [d, e, element, entry] : std::vector<std::tuple<int, int, const char *, const char *>>{
           {32, 24, "bf16", R"("rows": 32, "keys": 128, "warps": 4, "stages": 3)"},
           {40, 16, "f16", R"("rows": 64, "keys": 64, "warps": 4, "stages": 2, "parts": 2)"},
           {24, 40, "bf16", R"("rows": 16, "keys": 32, "warps": 2, "stages": 2, "parts": 2,
                               "queries": {"rows": 64, "keys": 32, "warps": 2, "stages": 1})"}})
    checkGradient(GetParam(), raggedProblem(d, e, element, "backward", entry),
                  d == 32 ? Start::FromZero : Start::FromState);
}

/// The simulator lets the block that started last run ahead, so a sum that did not wait for the
/// earlier ones would be taken in another order.
TEST_P(TensorCores, GradientsAreTheSameBitsHoweverBlocksInterleave) {
  const Mask sinks{R"(%size = arith.constant 40 : i64
                      %distance = arith.subi %i, %j : i64
                      %near = arith.cmpi ult, %distance, %size : i64
                      %first = arith.cmpi slt, %j, %size : i64
                      %sees = arith.ori %near, %first : i1)"};
  Problem p{.queries = 160, .keys = 160, .block = 16, .element = "bf16", .mask = sinks};
  p.fillIn();
  CompiledKernel kernel = compileGradient(GetParam(), p, /*resumes=*/false);
  auto runWith = [&](const char *residentBlocks) {
    ScopedVariable resident("SIMULATED_RESIDENT_BLOCKS", residentBlocks);
    std::vector<Numbers> results = kernel.run(
        {p.q, p.k, p.v, p.rows, p.columns, randomNumbers(p.states() * p.e, 4),
         Numbers(p.states(), 1), Numbers(p.states(), 3), randomNumbers(p.states(), 5), p.q});
    return results.front();
  };
  Numbers alone = runWith("1");
  for (const char *residentBlocks : {"2", "10"})
    EXPECT_TRUE(near(runWith(residentBlocks), alone)) << residentBlocks;
}

TEST_P(TensorCores, WholeTilesNeedNoMask) {
  Problem problem{.batch = 3, .queries = 128, .keys = 256, .d = 16, .e = 16, .element = "f16"};
  check(GetParam(), problem);
  checkGradient(GetParam(), problem);
}

} // namespace
} // namespace mw::test
