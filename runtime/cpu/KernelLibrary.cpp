#include "runtime/cpu/KernelLibrary.h"

#include "support/Error.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace mw {

[[noreturn]] static void failToLoad(const std::string &reason) {
  throw RunError("cannot load the compiled kernels: " + reason);
}

/// The loader identifies a library by its path, which here holds a descriptor's number. The
/// descriptor therefore stays open while the library is loaded, so that no other library gets the
/// same path.
class KernelLibrary::SharedObject {
public:
  SharedObject() : descriptor(memfd_create("meshwright-kernels", MFD_CLOEXEC)) {
    if (descriptor < 0)
      failToLoad("memfd_create: " + std::generic_category().message(errno));
  }
  SharedObject(const SharedObject &) = delete;
  SharedObject &operator=(const SharedObject &) = delete;

  ~SharedObject() {
    if (handle)
      dlclose(handle);
    if (!handle || !dlopen(path().c_str(), RTLD_LAZY | RTLD_NOLOAD))
      close(descriptor);
  }

  void load(std::string_view image) {
    while (!image.empty()) {
      ssize_t written = write(descriptor, image.data(), image.size());
      if (written >= 0)
        image.remove_prefix(written);
      else if (errno != EINTR)
        failToLoad(std::generic_category().message(errno));
    }
    handle = dlopen(path().c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle)
      failToLoad(dlerror());
  }

  KernelFunction find(const std::string &symbol) const {
    void *address = dlsym(handle, symbol.c_str());
    if (!address)
      failToLoad("the library does not define '" + symbol + "'");
    return reinterpret_cast<KernelFunction>(address);
  }

private:
  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor); }

  int descriptor;
  void *handle = nullptr;
};

KernelLibrary::KernelLibrary(const Executable &executable) {
  if (executable.kernels.empty())
    return;
  if (executable.library.empty())
    failToLoad("no code was generated for this program");
  object = std::make_unique<SharedObject>();
  object->load(executable.library);
  for (const Kernel &kernel : executable.kernels) {
    std::vector<KernelFunction> &stages = functions.emplace_back();
    for (const Kernel::Stage &stage : kernel.stages)
      stages.push_back(object->find(stage.symbol));
  }
}

KernelLibrary::~KernelLibrary() = default;

} // namespace mw
