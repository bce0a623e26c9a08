// The attention kernels for sm_90a.
#include "tests/unit/codegen/AttentionProblem.h"

namespace mw::test {
namespace {

class Hopper : public OnEachArch {
  void SetUp() override {
    if (GetParam() != "sm_90")
      GTEST_SKIP() << "these kernels are for sm_90";
  }
};
INSTANTIATE_TEST_SUITE_P(On, Hopper, testing::ValuesIn(OnEachArch::architectures()));

/// Its first queries see nothing. The others skip tiles, see some in part and some whole, and do
/// not see the last keys, whose values are garbage.
Problem hopperProblem(int64_t d, int64_t e, const std::string &element) {
  Problem problem{.groups = 2,
                  .queries = 270,
                  .keys = 400,
                  .d = d,
                  .e = e,
                  .element = element,
                  .mask = kCausal};
  problem.rows = counting(270, 100);
  std::fill_n(problem.rows.begin(), 130, -1);
  problem.fillIn();
  for (double &value : problem.q)
    value /= 8;
  std::fill(problem.v.begin() + 370 * e, problem.v.end(), NAN);
  return problem;
}

/// Under the simulator, a failed probe would quietly leave the results to the `mma.sync` kernels.
void checkBothPasses(const std::string &arch, Problem problem, Start start) {
  problem.fillIn();
  testing::internal::CaptureStderr();
  EXPECT_TRUE(checkGradient(arch, problem, start).plan.kernel.hopper);
  EXPECT_TRUE(problem.compile(arch).plan.kernel.hopper);
  if (start != Start::FromZero) {
    problem.output = randomNumbers(problem.states() * problem.e, 4);
    problem.max = randomNumbers(problem.states(), 5);
    problem.sum = counting(problem.states(), 1);
    problem.normalise = start == Start::FromState;
  }
  check(arch, problem);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_P(Hopper, HeadsOf64) {
  checkBothPasses(GetParam(), hopperProblem(64, 64, "f16"), Start::InPlace);
}
TEST_P(Hopper, HeadsOf128) {
  checkBothPasses(GetParam(), hopperProblem(128, 128, "bf16"), Start::FromZero);
}
TEST_P(Hopper, HeadsOf192) {
  checkBothPasses(GetParam(), hopperProblem(192, 128, "f16"), Start::FromState);
}
TEST_P(Hopper, HeadsOf256) {
  checkBothPasses(GetParam(), hopperProblem(256, 256, "bf16"), Start::FromZero);
}

TEST_P(Hopper, ScoreCodeAndDropoutOnHeadsThatEndWithinAPanel) {
  Problem problem{2, 2, 1, 70, 130, 80, 72, 128, "bf16", kNone, true, true};
  checkBothPasses(GetParam(), problem, Start::FromZero);
}

TEST_P(Hopper, OnlyRowsThatSeeGarbageAreSpoilt) {
  Problem problem = hopperProblem(64, 64, "bf16");
  std::fill_n(problem.v.begin() + 366 * problem.e, problem.e, NAN);
  check(GetParam(), problem);
}

} // namespace
} // namespace mw::test
