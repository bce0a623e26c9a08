#include "runtime/cuda/Libraries.h"

#include "tests/unit/support/ScratchFolder.h"

#include <gmock/gmock.h>

namespace mw::cuda {
namespace {

using testing::ElementsAre;

class NvidiaLibraries : public testing::Test {
protected:
  void TearDown() override {
    for (const auto &[name, value] : saved)
      value ? ::setenv(name, value->c_str(), 1) : ::unsetenv(name);
  }

  void pointAt(const char *variable, const std::string &folder) {
    const char *value = std::getenv(variable);
    saved.emplace_back(variable, value ? std::optional<std::string>(value) : std::nullopt);
    ::setenv(variable, (root / folder).c_str(), 1);
  }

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
  std::vector<std::pair<const char *, std::optional<std::string>>> saved;
};

TEST_F(NvidiaLibraries, AreFoundInAToolkitsLib64) {
  pointAt("CUDA_HOME", "toolkit");
  install("toolkit/lib64/libcublas.so.12");
  EXPECT_THAT(found(Library::Blas, 13000),
              ElementsAre("libcublas.so.13", "libcublas.so.12", "toolkit/lib64/libcublas.so.12"));
}

TEST_F(NvidiaLibraries, AreFoundInBothOfPipsLayouts) {
  pointAt("VIRTUAL_ENV", "env");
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
