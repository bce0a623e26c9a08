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
}

} // namespace
} // namespace mw
