// What an executable's file may hold.

#include "runtime/format/ExecutableFile.h"

#include "tests/unit/support/Refusal.h"
#include "tests/unit/support/ScratchFolder.h"

namespace mw {
namespace {

TEST(ExecutableFile, RefusesSizesThatWouldOverflow) {
  ScratchFolder folder;
  auto read = [&](const Executable &executable) {
    ExecutableFile::read(folder.write("a.mwx", encodeExecutable(executable)));
  };
  Executable withArena, withWorkspace;
  withWorkspace.kernels.push_back({.stages = {{"kernel", 1}}, .localBytes = 64});
  read(withWorkspace);

  withArena.arenaBytes = withWorkspace.kernels[0].localBytes = INT64_MAX;
  EXPECT_THAT([&] { read(withArena); }, isRefusedWith("an impossible size"));
  EXPECT_THAT([&] { read(withWorkspace); }, isRefusedWith("an impossible size"));

  Executable withProduct;
  Gemm &gemm = withProduct.kernels.emplace_back().stages.emplace_back().gemm.emplace(
      Gemm{8, 8, 8, 1, DType::F32, DType::F32});
  read(withProduct);
  gemm.m = gemm.k = int64_t{1} << 32;
  EXPECT_THAT([&] { read(withProduct); }, isRefusedWith("an impossible shape"));
}

} // namespace
} // namespace mw
