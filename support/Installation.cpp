#include "support/Installation.h"

#include "support/Paths.h"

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

std::filesystem::path findBundled(const char *name) {
  std::error_code ignored;
  std::filesystem::path folder = std::filesystem::canonical(ownFile(), ignored).parent_path();
  // The extension module is in the package's folder, and the programs in its `bin`.
  for (const std::filesystem::path &package : {folder, folder.parent_path()})
    if (package.filename() == "meshwright" && isPresent(package / "bundled" / name))
      return package / "bundled" / name;
  return {};
}

} // namespace mw
