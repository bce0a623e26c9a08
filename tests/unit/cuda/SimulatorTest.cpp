// Faults that hardware would punish, planted in compiled programs, do not pass the simulator. These
// tests run under `scripts/with-cuda-simulator --sanitize`.

#include "jobs/check/Check.h"
#include "runtime/Instance.h"
#include "runtime/cuda/Image.h"
#include "support/Error.h"
#include "tests/unit/reference/TextProgram.h"

#include <gmock/gmock.h>

namespace mw {
namespace {

using Plant = std::function<void(Executable &)>;

constexpr StringLiteral kRing = R"(mw.mesh [sp = 2]
!x = tensor<1x192x1x16xbf16>
func.func @main(%x: !x {mw.axes = #mw.axes<batch, length, heads, kv>}) -> !x {
  %o = mw.attention %x, %x, %x : !x, !x, !x -> !x
  return %o : !x
})";

const CompileOptions kOptions{
    .attention = AttentionForm::Ring, .block = 32, .target = Backend::Cuda};

const Compilation &soundRing() {
  static const Compilation compiled = compile(TextProgram(kRing).module(), kOptions);
  return compiled;
}

/// The search for the first wrong value compiles other programs, which stay sound.
bool passesCheck(const Plant &plant) {
  bool isFirst = true;
  auto compiler = [&](ModuleOp module, int64_t) {
    if (!std::exchange(isFirst, false))
      return compile(module, {});
    Compilation compiled = soundRing();
    plant(compiled.executable);
    return compiled;
  };
  TextProgram program(kRing);
  return check(program.module(), {getArgumentSpecs(program.entry()), {}}, compiler, {})
      .result.passed();
}

void runWith(const Plant &plant) {
  Executable executable = soundRing().executable;
  plant(executable);
  Instance(executable, {}).run();
}

TEST(Simulator, PassesASoundProgram) {
  EXPECT_TRUE(passesCheck([](Executable &) {}));
}

/// A second run would replay a CUDA graph, in which the first run's choice is fixed.
TEST(Simulator, ABranchIsDecidedAnewInEveryRun) {
  Executable executable = soundRing().executable;
  TensorSpec flag{"flag", DType::Bool, {}}, choices{"choices", DType::F32, {2}};
  executable.arguments = {{flag, {}}, {choices, Sharding::replicated(1)}};
  executable.results = {{{"chosen", DType::F32, {}}, {}, {}}};
  executable.schedule = {step::Branch{{0}, {step::Copy{{1, 4}, {}, 4}}, {step::Copy{{1}, {}, 4}}}};
  Instance instance(executable, {});
  instance.load(1, HostTensor::of(DType::F32, {2}, std::vector<double>{10, 11}));
  for (double truth : {1, 1, 0, 1, 0}) {
    instance.load(0, HostTensor::of(DType::Bool, {}, std::vector<double>{truth}));
    instance.run();
    EXPECT_EQ(instance.read(0).toDoubles().front(), 10 + truth);
  }
}

/// Replaces the first `text` after `landmark` in a header.
Plant rewriting(const std::string &header, const std::string &landmark, const std::string &text,
                const std::string &replacement) {
  return [=](Executable &executable) {
    cuda::Image image = cuda::Image::decode(executable.library);
    std::string &source = image.files.at(header);
    source.replace(source.find(text, source.find(landmark)), text.size(), replacement);
    executable.library = image.encode();
  };
}

TEST(Simulator, CatchesAMissingBarrier) {
  EXPECT_FALSE(passesCheck(rewriting("Pipeline.cuh", "void enter(", "__syncthreads();", "")));
}

TEST(Simulator, CatchesAWaitForTooFewCopies) {
  EXPECT_FALSE(passesCheck(rewriting("Pipeline.cuh", "void enter(", "kInFlight - 1", "kInFlight")));
}

TEST(Simulator, CatchesAMissingEventWait) {
  EXPECT_FALSE(passesCheck([](Executable &executable) {
    std::erase_if(executable.schedule,
                  [](const Step &each) { return std::holds_alternative<step::Wait>(each); });
  }));
}

TEST(Simulator, CatchesAnOverrun) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto shift = [](Executable &executable) {
    for (Step &each : executable.schedule)
      if (auto *launch = std::get_if<step::Launch>(&each))
        for (Address &address : launch->buffers)
          address.offset += address.argument == 0 ? 16 : 0;
  };
  EXPECT_DEATH(runWith(shift), "heap-buffer-overflow");
}

TEST(Simulator, CatchesCollectivesThatDoNotMatch) {
  // Only device 1 enters the loop, whose transfer is of another size than device 0's first.
  auto diverge = [](Executable &executable) {
    Transfer &odd = executable.transfers.emplace_back(Transfer(executable.transfers.front()));
    odd.collective.from.shape.back() = odd.collective.to.shape.back() = 1;
    size_t transfer = executable.transfers.size() - 1;
    step::While loop{{}, {step::Start{transfer, {0}, {}}, step::Wait{transfer}}};
    executable.schedule.insert(executable.schedule.begin(), {step::StoreDeviceId{}, loop});
  };
  EXPECT_THAT([&] { runWith(diverge); },
              testing::ThrowsMessage<RunError>(testing::HasSubstr("invalid usage")));
}

} // namespace
} // namespace mw
