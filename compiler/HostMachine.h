// Measures this machine, by timing a few generated programs on it.
#pragma once

#include "compiler/Compile.h"

namespace mw {

/// Takes a few seconds. The result is kept beside the compiled programs, if there is a cache, so
/// that later estimates agree with this one.
Machine measureHost(int threads, const std::optional<CacheOptions> &cache);

} // namespace mw
