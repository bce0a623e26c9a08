// How much memory this process could still take.
#pragma once

#include <cstdint>
#include <string_view>

namespace mw {

/// In bytes: the least of the system's MemAvailable and what each control group's limit leaves.
/// Cached files count as free. `root` is the folder that holds proc/ and sys/.
int64_t availableMemory(std::string_view root = "/");

} // namespace mw
