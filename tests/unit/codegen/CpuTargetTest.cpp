// Architectures, and the library as a whole.
#include "runtime/cpu/Features.h"
#include "support/Error.h"
#include "tests/unit/codegen/CompiledKernel.h"

#include <gmock/gmock.h>

namespace mw::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

#ifdef __x86_64__
TEST(CpuTarget, RefusesUnknownArchitectures) {
  EXPECT_THAT([] { createCpuTarget("haswel"); },
              ThrowsMessage<InputError>(HasSubstr("did you mean 'haswell'?")));
  EXPECT_THAT([] { createCpuTarget("i386"); }, ThrowsMessage<InputError>(HasSubstr("32-bit")));
}

TEST(CpuTarget, NamesAFeatureThatTheHostLacks) {
  EXPECT_NO_THROW(requireHostRuns(createCpuTarget("x86-64")->platform()));
  // No CPU has both XOP and AVX-512.
  EXPECT_THAT(
      [] {
        requireHostRuns(createCpuTarget("x86-64-v4")->platform());
        requireHostRuns(createCpuTarget("bdver2")->platform());
      },
      ThrowsMessage<InputError>(
          testing::ContainsRegex("needs [a-z0-9., ]+, which this CPU lacks")));
}

TEST(CpuTarget, LoadsAPartialVectorWithTheCpusOwnInstruction) {
  CompiledKernel kernel("x86-64-v3", "%x: tensor<13xf32>", R"(
    %y = mw.map_kernel [13] -> tensor<13xf32> {
      %a = mw.load %x <[1]> : tensor<13xf32>
      mw.yield %a : f32
    })");
  // vmaskmovps into a ymm register: a VEX prefix for the map 0F38, the mask's register, and 2C.
  std::string_view code = kernel.library;
  bool found = false;
  for (size_t at = 0; at + 3 < code.size(); ++at)
    found |= code[at] == '\xC4' && (code[at + 1] & 0x1F) == 2 && code[at + 3] == '\x2C';
  EXPECT_TRUE(found);
}

TEST(CpuTarget, CompilesForOtherCpus) {
  for (const char *arch :
       {"x86-64-v2", "sandybridge", "ivybridge", "knl", "znver4", "sapphirerapids"}) {
    CompiledKernel kernel(arch, "%x: tensor<37xf16>", R"(
      %y = mw.map_kernel [37] -> tensor<37xbf16> {
        %a = mw.load %x <[1]> : tensor<37xf16>
        %b = math.exp %a : f16
        %c = arith.extf %b : f16 to f64
        %d = arith.truncf %c : f64 to bf16
        mw.yield %d : bf16
      })");
    EXPECT_THAT(kernel.library, HasSubstr("kernel")) << arch;
  }
}
#endif

TEST(CpuTarget, GivesTheSameBytesEachTime) {
  auto compile = [] {
    return CompiledKernel("", "%x: tensor<64x64xf32>", R"(
      %y = mw.matmul_kernel [64, 64, 64] contract 1 %x <[64, 0, 1]>, %x <[0, 64, 1]>
          : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32> {
      ^bb0(%sum: f32):
        %r = math.tanh %sum : f32
        mw.yield %r : f32
      })")
        .library;
  };
  EXPECT_TRUE(compile() == compile());
}

TEST(CpuTarget, NoKernelsStillMakeALibrary) {
  EXPECT_THAT(createCpuTarget("")->generate({}), testing::StartsWith("\177ELF"));
}

} // namespace
} // namespace mw::test
