#include "runtime/cuda/Libraries.h"

#include "tests/unit/support/ScopedVariable.h"
#include "tests/unit/support/ScratchFolder.h"

#include <gmock/gmock.h>

namespace mw::cuda {
namespace {

using testing::ElementsAre;

class NvidiaLibraries : public testing::Test {
protected:
  void install(const std::string &file) { root.write(file, ""); }

  /// Those that the loader is to seek, and those that were installed here.
  std::vector<std::string> found(Library library, std::optional<int> driver) const {
    std::vector<std::string> files;
    for (const std::string &file : candidateFiles(library, driver))
      if (file.starts_with(root.path()))
        files.push_back(file.substr(root.path().size() + 1));
      else if (!file.starts_with('/'))
        files.push_back(file);
    return files;
  }

  ScratchFolder root;
};

TEST_F(NvidiaLibraries, AreFoundInAToolkitsLib64) {
  ScopedVariable home("CUDA_HOME", root / "toolkit");
  install("toolkit/lib64/libcublas.so.12");
  EXPECT_THAT(found(Library::Blas, 13000),
              ElementsAre("libcublas.so.13", "libcublas.so.12", "toolkit/lib64/libcublas.so.12"));
}

TEST_F(NvidiaLibraries, AreFoundInBothOfPipsLayouts) {
  ScopedVariable environment("VIRTUAL_ENV", root / "env");
  std::string packages = "env/lib/python3.12/site-packages/nvidia/";
  std::string newer = packages + "cu13/lib/libcublas.so.13",
              older = packages + "cublas/lib/libcublas.so.12";
  std::string nccl = packages + "nccl/lib/libnccl.so.2";
  for (const std::string &file : {newer, older, nccl})
    install(file);
  EXPECT_THAT(found(Library::Blas, 13000),
              ElementsAre("libcublas.so.13", newer, "libcublas.so.12", older));
  EXPECT_THAT(found(Library::Blas, 12040), ElementsAre("libcublas.so.12", older));
  EXPECT_THAT(found(Library::Nccl, 12040), ElementsAre("libnccl.so.2", nccl));
}

TEST_F(NvidiaLibraries, PreferTheCompilerThatTheDriverCanFollow) {
  EXPECT_THAT(found(Library::Nvrtc, 12040), ElementsAre("libnvrtc.so.12", "libnvrtc.so.13"));
  EXPECT_THAT(found(Library::Nvrtc, std::nullopt), ElementsAre("libnvrtc.so.13", "libnvrtc.so.12"));
}

} // namespace
} // namespace mw::cuda
