#include "runtime/cuda/Libraries.h"

#include "support/Installation.h"
#include "support/Paths.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <sstream>

namespace mw::cuda {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

struct LibraryFacts {
  const char *name, *file;
  /// The number that ends the file's name, or 0 if that is CUDA's major version.
  int abi;
  /// Its folder under pip's `nvidia`. From CUDA 13 on, most libraries share `cu13` instead.
  const char *pipFolder;
  /// pip's packages for CUDA 12 and for CUDA 13.
  std::array<const char *, 2> packages;
};

constexpr LibraryFacts kLibraries[] = {
    {"NVRTC", "libnvrtc.so", 0, "cuda_nvrtc", {"nvidia-cuda-nvrtc-cu12", "nvidia-cuda-nvrtc"}},
    {"cuBLAS", "libcublas.so", 0, "cublas", {"nvidia-cublas-cu12", "nvidia-cublas"}},
    {"NCCL", "libnccl.so", 2, "nccl", {"nvidia-nccl-cu12", "nvidia-nccl-cu13"}}};

/// The absolute paths in an environment variable. A relative one would make the working folder a
/// source of code.
Folders pathsIn(const char *variable) {
  Folders folders;
  std::istringstream list(std::getenv(variable) ? std::getenv(variable) : "");
  for (std::string each; std::getline(list, each, ':');)
    if (each.starts_with('/'))
      folders.emplace_back(each);
  return folders;
}

/// The entries of `folder` whose names begin with `prefix`, the last in the alphabet first.
Folders entriesNamed(const fs::path &folder, const std::string &prefix) {
  Folders found;
  for (const fs::path &entry : entriesOf(folder))
    if (entry.filename().string().starts_with(prefix))
      found.push_back(entry);
  std::ranges::sort(found, std::greater());
  return found;
}

void append(Folders &folders, const Folders &more) {
  folders.insert(folders.end(), more.begin(), more.end());
}

/// The folders of Python packages: that which holds this code, and those of the environments in
/// use.
Folders pythonFolders() {
  std::error_code ignored;
  fs::path own = fs::canonical(ownFile(), ignored).parent_path();
  Folders folders{own.parent_path(), own.parent_path().parent_path()};
  append(folders, pathsIn("PYTHONPATH"));

  Folders prefixes = pathsIn("VIRTUAL_ENV");
  append(prefixes, pathsIn("CONDA_PREFIX"));
  prefixes.push_back(own.parent_path());
  for (const fs::path &programs : pathsIn("PATH"))
    prefixes.push_back(programs.parent_path());
  for (const fs::path &home : pathsIn("HOME"))
    prefixes.push_back(home / ".local");
  for (const fs::path &prefix : prefixes)
    for (const fs::path &python : entriesNamed(prefix / "lib", "python3"))
      append(folders, {python / "site-packages", python / "dist-packages"});
  return folders;
}

/// A toolkit that the user names comes first, then pip's packages, then the usual places.
Folders foldersFor(const LibraryFacts &library, int major) {
  Folders folders;
  auto addToolkits = [&](const Folders &toolkits) {
    for (const fs::path &toolkit : toolkits)
      append(folders, {toolkit / "lib64", toolkit / "lib"});
  };
  addToolkits(pathsIn("CUDA_HOME"));
  addToolkits(pathsIn("CUDA_PATH"));
  for (const fs::path &packages : pythonFolders())
    append(folders, {packages / "nvidia" / ("cu" + std::to_string(major)) / "lib",
                     packages / "nvidia" / library.pipFolder / "lib"});
  addToolkits(pathsIn("CONDA_PREFIX"));
  addToolkits({"/usr/local/cuda"});
  addToolkits(entriesNamed("/usr/local", "cuda-" + std::to_string(major)));
#ifdef MW_CUDA_LIBRARY_DIR
  folders.emplace_back(MW_CUDA_LIBRARY_DIR);
#endif
  return folders;
}

/// NVRTC opens its built-ins by their bare name, and pip's packages for CUDA 12 do not tell the
/// loader where that file is.
void preloadBuiltins(const SharedLibrary &nvrtc) {
  Dl_info where{};
  if (::dladdr(nvrtc.find("nvrtcVersion"), &where) == 0)
    return;
  for (const fs::path &file :
       entriesNamed(fs::path(where.dli_fname).parent_path(), "libnvrtc-builtins.so."))
    ::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

} // namespace

std::optional<int> driverVersion() {
  void *handle = ::dlopen(kDriverFile, RTLD_NOW | RTLD_LOCAL);
  auto ask =
      reinterpret_cast<int (*)(int *)>(handle ? ::dlsym(handle, "cuDriverGetVersion") : nullptr);
  // A toolkit's stub of the driver fails every call.
  int version = 0;
  return ask && ask(&version) == 0 ? std::optional(version) : std::nullopt;
}

std::string formatVersion(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

static bool stopsAtCuda12(std::optional<int> driver) { return driver && *driver < 13000; }

std::vector<std::string> candidateFiles(Library library, std::optional<int> driver) {
  const LibraryFacts &facts = kLibraries[static_cast<size_t>(library)];
  std::vector<int> majors{13, 12};
  if (stopsAtCuda12(driver))
    majors = library == Library::Nvrtc ? std::vector{12, 13} : std::vector{12};

  std::vector<std::string> files;
  for (int major : majors) {
    std::string name = facts.file + ("." + std::to_string(facts.abi > 0 ? facts.abi : major));
    files.push_back(name);
    for (const fs::path &folder : foldersFor(facts, major))
      if (isPresent(folder / name))
        files.push_back(folder / name);
  }
  return files;
}

SharedLibrary loadLibrary(Library library) {
  const LibraryFacts &facts = kLibraries[static_cast<size_t>(library)];
  std::optional<int> driver = driverVersion();
  SharedLibrary loaded(facts.name, candidateFiles(library, driver),
                       std::string("`pip install ") +
                           facts.packages[stopsAtCuda12(driver) ? 0 : 1] +
                           "`, or set CUDA_HOME to a toolkit that has it");
  if (library == Library::Nvrtc)
    preloadBuiltins(loaded);
  return loaded;
}

} // namespace mw::cuda
