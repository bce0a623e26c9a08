// How many cores this process may use.
#pragma once

#include <string_view>

namespace mw {

/// Those of its affinity mask, or fewer if a control group's quota allows less time than theirs.
/// `root` is the folder that holds proc/ and sys/.
int usableCores(std::string_view root = "/");

} // namespace mw
