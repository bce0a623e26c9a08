// The executor, on hand-made schedules over the kernels of Kernels.c.
#include "runtime/Instance.h"

#include "tests/unit/sharding/SmallMeshes.h"
#include "tests/unit/support/Refusal.h"

#include <cmath>
#include <fstream>
#include <numeric>
#include <sstream>

namespace mw {
namespace {

using Values = std::vector<double>;

constexpr int64_t kFloat = sizeof(float);

Address arena(int64_t offset, const Shape &strides = {}) {
  return {Address::kArena, offset, strides};
}

Executable withKernels(Mesh mesh, std::vector<Kernel> kernels) {
  std::ostringstream library;
  library << std::ifstream(MW_TEST_KERNELS, std::ios::binary).rdbuf();
  return {.mesh = std::move(mesh), .kernels = std::move(kernels), .library = library.str()};
}

Kernel kernelOf(const std::string &symbol, int64_t tasks) { return {{{symbol, tasks}}}; }

/// 1, 2, 3 and so on.
HostTensor counting(const Shape &shape, DType dtype = DType::F32) {
  Values values(elementCount(shape));
  std::iota(values.begin(), values.end(), 1);
  return HostTensor::of(dtype, shape, values);
}

Executable identity(const Mesh &mesh, const Shape &shape, const Sharding &sharding) {
  TensorSpec spec{"x", DType::F32, shape};
  return {.mesh = mesh, .arguments = {{spec, sharding}}, .results = {{spec, sharding, {0}}}};
}

TEST(Instance, ReadsAnyRangeOfWhatWasLoadedUnderAnySharding) {
  SmallMesh small = smallMeshes().front();
  for (const Sharding &sharding : small.shardings) {
    Executable executable = identity(small.mesh, {5, 7}, sharding.reduced());
    Instance instance(executable, {.poison = true});
    instance.load(0, counting({35}, DType::BF16));
    ASSERT_EQ(instance.read(0).toDoubles(), counting({35}).toDoubles());
    for (int first = 0; first + 9 <= 35; ++first) {
      std::vector<float> got(11), wanted(11); // With a guard at each end.
      std::iota(wanted.begin() + 1, wanted.end() - 1, first + 1);
      instance.read(0, first, 9, reinterpret_cast<std::byte *>(&got[1]));
      ASSERT_EQ(got, wanted) << toString(sharding, small.mesh);
    }
  }
}

TEST(Instance, LoadsOneSliceAndPoisonsTheRest) {
  Executable executable = identity(Mesh({{"a", 2}}), {3, 2}, {{{{{0, 1, 2}}}, {}}});
  Instance instance(executable, {.poison = true});
  instance.load(0, counting({2}), 2);
  auto nan = testing::IsNan();
  EXPECT_THAT(instance.read(0).toDoubles(), testing::ElementsAre(nan, nan, nan, nan, 1, 2));
  EXPECT_THAT([&] { instance.load(0, counting({2}), 3); }, isRefusedWith("no slice 3"));
  EXPECT_THAT([&] { instance.load(0, counting({2})); }, isRefusedWith("'x' needs"));
}

TEST(Instance, RunsStagesInOrderWithAWorkspaceForEachThread) {
  Executable executable = withKernels({}, {{{{"stash", 64}, {"unstash", 64}}, 256, 100}});
  TensorSpec spec{"x", DType::F32, {64}};
  executable.arguments = {{spec, Sharding::replicated(1)}};
  executable.results = {{spec, Sharding::replicated(1), arena(0)}};
  executable.arenaBytes = 512;
  executable.schedule = {step::Launch{0, {arena(0), {0}}, arena(256)}};
  Values reversed = counting({64}).toDoubles();
  std::ranges::reverse(reversed);

  for (int threads : {1, 2, 5}) {
    Instance instance(executable, {threads, true});
    instance.load(0, counting({64}));
    for (int repeat = 0; repeat < 3; ++repeat) {
      RunRecord record = instance.run();
      EXPECT_EQ(instance.read(0).toDoubles(), reversed);
      EXPECT_EQ(record.flops, 128);
      EXPECT_EQ(record.peakBytes, 256 + 512 + threads * 100);
      EXPECT_EQ(record.peakBytes, peakBytes(executable, threads));
    }
  }
}

TEST(Instance, AddressesFollowNestedAndReversedLoops) {
  Executable executable = identity({}, {2, 3}, Sharding::replicated(2));
  executable.results = {{{"transposed", DType::F32, {3, 2}}, Sharding::replicated(2), arena(0)},
                        {{"last", DType::F32, {}}, {}, arena(24)}};
  executable.arenaBytes = 28;
  Address element{0, 0, {12, 4}};
  Schedule body{step::Copy{element, arena(0, {4, 8}), 4}, step::Copy{element, arena(24), 4}};
  executable.schedule = {step::Loop{2, false, {step::Loop{3, true, body}}}};
  Instance instance(executable, {});
  instance.load(0, counting({2, 3}));
  instance.run();
  EXPECT_EQ(instance.read(0).toDoubles(), (Values{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(instance.read(1).toDoubles(), Values{4});
}

Transfer permute(const Layout &layout, Axis axis) {
  return {{CollectiveKind::Permute, {axis}, layout, layout}};
}

TEST(Instance, APermuteGoesToTheNextOfHundredsOfDevices) {
  Axis axis{0, 1, 256};
  Layout layout{{256}, {{{{axis}}}}};
  Executable executable{.mesh = Mesh({{"a", 256}}), .arenaBytes = 16};
  executable.results = {{{"previous", DType::I64, layout.shape}, layout.sharding, arena(8)}};
  executable.transfers = {permute(layout, axis)};
  executable.transfers[0].dtype = DType::I64;
  executable.schedule = {step::StoreDeviceId{arena(0)}, step::Start{0, arena(0), arena(8)},
                         step::Wait{0}};
  Instance instance(executable, {});
  instance.run();
  Values previous(256, 255);
  std::iota(previous.begin() + 1, previous.end(), 0);
  EXPECT_EQ(instance.read(0).toDoubles(), previous);
}

/// Sums the rows of a [ring, 2 * width] tensor by passing them round, while a gather is in flight
/// on the other axis.
Executable ringSum(int64_t ring, int64_t width) {
  Axis around{0, 1, ring}, across{1, 1, 2};
  Layout tiled{{ring, 2 * width}, {{{{around}}, {{across}}}}};
  Layout rows{tiled.shape, {{{{around}}, {}}}};
  int64_t bytes = width * kFloat;
  Address sum = arena(0), held = arena(bytes), next = arena(2 * bytes), gathered = arena(3 * bytes);

  Executable executable =
      withKernels(Mesh({{"ring", ring}, {"other", 2}}), {kernelOf("accumulate", width)});
  TensorSpec spec{"x", DType::F32, tiled.shape};
  executable.arguments = {{spec, tiled.sharding}};
  executable.results = {{spec, tiled.sharding, sum}, {spec, rows.sharding, gathered}};
  executable.arenaBytes = 5 * bytes;
  executable.transfers = {permute(tiled, around),
                          {{CollectiveKind::AllGather, {across}, tiled, rows}}};
  Schedule hop{step::Start{0, held, next}, step::Wait{0}, step::Launch{0, {sum, next}, {}},
               step::Copy{next, held, bytes}};
  executable.schedule = {step::Start{1, {0}, gathered}, step::Copy{{0}, sum, bytes},
                         step::Copy{{0}, held, bytes}, step::Loop{ring - 1, false, hop},
                         step::Wait{1}};
  return executable;
}

void checkRingSum(int64_t ring, int64_t width, int threads) {
  Executable executable = ringSum(ring, width);
  HostTensor input = counting({ring, 2 * width});
  Values sums;
  for (int64_t index = 0; index < input.size(); ++index)
    sums.push_back(static_cast<double>(ring * (index % (2 * width) + 1 + (ring - 1) * width)));

  Instance instance(executable, {threads, true});
  instance.load(0, input);
  for (int repeat = 0; repeat < 5; ++repeat) {
    RunRecord record = instance.run();
    EXPECT_EQ(record.transferCounts, (Shape{ring - 1, 1}));
    EXPECT_EQ(record.sentBytes, ring * width * kFloat);
    ASSERT_TRUE(instance.read(0).toDoubles() == sums);
    ASSERT_TRUE(instance.read(1).toDoubles() == input.toDoubles());
  }
}

TEST(Instance, RingsFinishWithAGatherInFlight) {
  for (int64_t ring : {2, 3}) {
    checkRingSum(ring, 3, 1);
    checkRingSum(ring, 70000, 12);
  }
  checkRingSum(16, 5000, 1);
}

TEST(Instance, ATransferProgressesWhileEveryDeviceComputes) {
  constexpr int64_t kWidth = 100000;
  Axis axis{0, 1, 2};
  Layout layout{{2, kWidth}, {{{{axis}}, {}}}};
  Executable executable = withKernels(Mesh({{"a", 2}}), {kernelOf("watch", 1)});
  TensorSpec spec{"x", DType::F32, layout.shape};
  executable.arguments = {{spec, layout.sharding}};
  executable.results = {{spec, layout.sharding, arena(0)}};
  executable.arenaBytes = kWidth * kFloat;
  executable.transfers = {permute(layout, axis)};
  // The kernel ends only when the tile's last element has come, and the wait is after it.
  executable.schedule = {step::Start{0, {0}, arena(0)},
                         step::Launch{0, {arena((kWidth - 1) * kFloat)}, {}}, step::Wait{0}};
  Instance instance(executable, {});
  instance.load(0, counting(layout.shape));
  instance.run();
  EXPECT_EQ(instance.read(0).toDoubles().back(), kWidth);
}

TEST(Instance, SaysWhyItCannotLoad) {
  Executable executable = withKernels({}, {kernelOf("absent", 1)});
  auto load = [&] { Instance instance(executable, {}); };
  EXPECT_THAT(load, isRefusedWith<RunError>("does not define 'absent'"));
  executable.library = "not a library";
  EXPECT_THAT(load, isRefusedWith<RunError>("cannot load the compiled kernels"));
  executable.library.clear();
  EXPECT_THAT(load, isRefusedWith<RunError>("no code was generated"));
  executable = {.arenaBytes = int64_t{1} << 60};
  EXPECT_THAT(load, isRefusedWith<RunError>("refused 1.00 EiB"));
}

TEST(Instance, KeepsTwoLibrariesApart) {
  Executable first = withKernels({}, {kernelOf("watch", 1)}), second = first;
  second.library = "not a library";
  Instance loaded(first, {});
  EXPECT_THROW(Instance(second, {}), RunError);
}

TEST(Instance, SharesThreadsAmongDevices) {
  EXPECT_EQ(threadsPerDevice(8, 3), 2);
  EXPECT_EQ(threadsPerDevice(2, 64), 1);
}

} // namespace
} // namespace mw
