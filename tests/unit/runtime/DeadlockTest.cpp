#include "runtime/Deadlock.h"

#include <gmock/gmock.h>

namespace mw {

namespace {

using testing::HasSubstr;

std::string faultOf(Schedule schedule) {
  Transfer gather{{CollectiveKind::AllGather, {{0, 1, 2}}}, DType::F32, "model.mlir:3:1"};
  return findDeadlock(
      {.mesh = Mesh({{"tp", 2}}), .transfers = {gather, gather}, .schedule = std::move(schedule)});
}

TEST(Deadlock, TransfersMayOverlapEachOtherAndWholeLoops) {
  EXPECT_EQ(faultOf({step::Start{0}, step::Loop{3, false, {step::Start{1}, step::Wait{1}}},
                     step::Wait{0}}),
            "");
  EXPECT_EQ(faultOf({step::Start{0}, step::Loop{3, false, {step::Wait{0}, step::Start{0}}},
                     step::Wait{0}}),
            "");
}

TEST(Deadlock, EachBodyOfABranchPairsItsOwnTransfers) {
  Schedule paired{step::Start{1}, step::Wait{1}};
  EXPECT_EQ(faultOf({step::Start{0}, step::Branch{{}, paired, paired}, step::Wait{0}}), "");
  EXPECT_THAT(faultOf({step::Branch{{}, {step::Start{0}}, {}}, step::Wait{0}}),
              HasSubstr("never waited for"));
  EXPECT_THAT(faultOf({step::Start{0}, step::Branch{{}, {}, {step::Wait{0}}}}),
              HasSubstr("in a loop or a branch"));
}

TEST(Deadlock, NamesATransferThatWouldHang) {
  EXPECT_EQ(faultOf({step::Wait{0}}),
            "the all-gather over tp at model.mlir:3:1 is waited for, but has not been started");
  EXPECT_THAT(faultOf({step::Start{0}}), HasSubstr("never waited for"));
  EXPECT_THAT(faultOf({step::Start{0}, step::Start{0}, step::Wait{0}}), HasSubstr("starts again"));
  EXPECT_THAT(faultOf({step::Start{0}, step::While{{}, {step::Wait{0}}}}), HasSubstr("in a loop"));
  EXPECT_THAT(faultOf({step::Loop{2, false, {step::Start{0}}}, step::Wait{0}}),
              HasSubstr("never waited for"));
}

} // namespace

} // namespace mw
