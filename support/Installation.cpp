#include "support/Installation.h"

#include <dlfcn.h>
#include <link.h>

namespace mw {

std::filesystem::path ownFile() {
  Dl_info unused{};
  link_map *object = nullptr;
  ::dladdr1(reinterpret_cast<void *>(&ownFile), &unused, reinterpret_cast<void **>(&object),
            RTLD_DL_LINKMAP);
  // The main program has an empty name in the link map.
  return object && *object->l_name ? std::filesystem::absolute(object->l_name)
                                   : std::filesystem::path("/proc/self/exe");
}

} // namespace mw
