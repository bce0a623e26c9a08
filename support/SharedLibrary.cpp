#include "support/SharedLibrary.h"

#include "support/Error.h"

#include <dlfcn.h>

namespace mw {

SharedLibrary::SharedLibrary(std::string given, const std::vector<std::string> &files,
                             const std::string &advice)
    : what(std::move(given)) {
  std::string reason;
  for (const std::string &file : files) {
    handle = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle)
      return;
    reason = reason.empty() ? ::dlerror() : reason;
  }
  throw RunError("cannot load " + what + " (" + reason + "); " + advice);
}

void *SharedLibrary::find(const char *symbol) const {
  if (void *address = ::dlsym(handle, symbol))
    return address;
  throw RunError(what + " is too old: it has no " + symbol);
}

} // namespace mw
