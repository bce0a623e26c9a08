// The branch step of a schedule.
#include "runtime/Instance.h"
#include "runtime/format/ExecutableFile.h"
#include "tests/unit/support/Refusal.h"
#include "tests/unit/support/ScratchFolder.h"

namespace mw {
namespace {

/// out[i] = flags[i] ? the other device's x[i] : this device's x[i].
Executable conditionalSwap() {
  Axis axis{0, 1, 2};
  Layout rows{{2, 3}, {{{{axis}}, {}}}}, column{{2}, {{{{axis}}}}};
  TensorSpec x{"x", DType::F32, rows.shape};
  Address flag{1, 0, {1}}, source{0, 0, {4}}, target{Address::kArena, 0, {4}};
  step::Branch branch{
      flag, {step::Start{0, source, target}, step::Wait{0}}, {step::Copy{source, target, 4}}};
  return {.mesh = Mesh({{"a", 2}}),
          .arguments = {{x, rows.sharding}, {{"flags", DType::Bool, {3}}, Sharding::replicated(1)}},
          .results = {{x, rows.sharding, {}}},
          .arenaBytes = 12,
          .transfers = {{{CollectiveKind::Permute, {axis}, column, column}}},
          .schedule = {step::Loop{3, false, {branch}}}};
}

void checkConditionalSwap(const Executable &executable) {
  using Numbers = std::vector<double>;
  Instance instance(executable, {.poison = true});
  instance.load(0, HostTensor::of(DType::F32, {2, 3}, Numbers{1, 2, 3, 4, 5, 6}));
  instance.load(1, HostTensor::of(DType::Bool, {3}, Numbers{1, 0, 1}));
  EXPECT_EQ(instance.run().transferCounts, Shape{2});
  EXPECT_EQ(instance.read(0).toDoubles(), (Numbers{4, 2, 6, 1, 5, 3}));
  instance.load(1, HostTensor::of(DType::Bool, {3}, Numbers{0, 1, 0}));
  EXPECT_EQ(instance.run().transferCounts, Shape{1});
  EXPECT_EQ(instance.read(0).toDoubles(), (Numbers{1, 5, 3, 4, 2, 6}));
}

TEST(Branch, ReadsItsConditionEachTimeAndAddsNoLoopIndex) {
  checkConditionalSwap(conditionalSwap());
}

TEST(Branch, IsStoredInAFile) {
  ScratchFolder folder;
  checkConditionalSwap(
      ExecutableFile::read(folder.write("a.mwx", encodeExecutable(conditionalSwap()))).executable);
}

TEST(Branch, AFileMayNotGiveItAStride) {
  Executable executable = conditionalSwap();
  executable.schedule = {step::Branch{{1}, {}, {step::Copy{{0, 0, {4}}, {}, 4}}}};
  ScratchFolder folder;
  std::string path = folder.write("a.mwx", encodeExecutable(executable));
  EXPECT_THAT([&] { ExecutableFile::read(path); }, isRefusedWith("an impossible address"));
}

TEST(Branch, TheFingerprintHasBothBodiesButNoLocations) {
  auto fingerprint = [](const char *location, int64_t bytes) {
    Schedule body{step::Launch{0, {}, {}, location}, step::Copy{{}, {}, bytes}};
    return fingerprintOf({.schedule = {step::Branch{{}, {body.front()}, body}}});
  };
  EXPECT_EQ(fingerprint("a.mlir:1:1", 4), fingerprint("b.mlir:1:1", 4));
  EXPECT_NE(fingerprint("a.mlir:1:1", 4), fingerprint("a.mlir:1:1", 8));
}

} // namespace
} // namespace mw
