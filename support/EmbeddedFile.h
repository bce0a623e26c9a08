// A file that the build puts into the program: see `mw_embed`.
#pragma once

#include <string_view>

namespace mw {

struct EmbeddedFile {
  std::string_view name, text;
};

} // namespace mw
