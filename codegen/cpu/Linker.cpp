// Runs a linker in a temporary folder.
#include "codegen/cpu/Linker.h"

#include "support/Error.h"
#include "support/Installation.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

#include <fstream>

namespace mw::cpu {
namespace {

class TemporaryFolder {
public:
  TemporaryFolder() {
    if (std::error_code error = llvm::sys::fs::createUniqueDirectory("meshwright", path))
      throw RunError("cannot make a temporary folder to link kernels in: " + error.message() +
                     "; set TMPDIR to a writable folder");
  }
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder() { std::ignore = llvm::sys::fs::remove_directories(path); }

  std::string file(llvm::StringRef name) const { return (path + "/" + name).str(); }

private:
  llvm::SmallString<128> path;
};

} // namespace

static std::string findLinker() {
  if (std::filesystem::path bundled = findBundled("ld.lld"); !bundled.empty())
    return bundled;
  if (auto found = llvm::sys::findProgramByName("ld.lld", {MW_LLVM_BINARY_DIR}))
    return *found;
  for (const char *name : {"ld.lld-22", "ld.lld", "ld"})
    if (auto found = llvm::sys::findProgramByName(name))
      return *found;
  throw RunError(
      "cannot link kernels: none of ld.lld-22, ld.lld and ld is on PATH; install lld-22");
}

static void writeFile(const std::string &path, const std::string &bytes) {
  std::ofstream stream(path, std::ios::binary);
  if (!(stream << bytes).flush())
    throw RunError("cannot write " + path + "; set TMPDIR to a folder with free space");
}

/// Empty if the file cannot be read.
static std::string readFile(const std::string &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

std::string linkSharedLibrary(const std::vector<std::string> &objects) {
  std::string linker = findLinker();
  TemporaryFolder folder;
  std::string output = folder.file("kernels.so"), log = folder.file("log"), failure;
  std::vector<std::string> words{linker, "-shared", "-z", "noexecstack", "-o", output};
  for (auto [index, object] : llvm::enumerate(objects))
    writeFile(words.emplace_back(folder.file(std::to_string(index) + ".o")), object);
  int status = llvm::sys::ExecuteAndWait(
      linker, llvm::to_vector_of<llvm::StringRef>(words), std::nullopt,
      {llvm::StringRef(), llvm::StringRef(log), llvm::StringRef(log)}, 0, 0, &failure);
  std::string library = readFile(output);
  if (status != 0 || library.empty())
    throw RunError("cannot link kernels with " + linker + ": " + failure + readFile(log));
  return library;
}

} // namespace mw::cpu
