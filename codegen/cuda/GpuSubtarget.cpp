#include "codegen/cuda/GpuSubtarget.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include <charconv>

namespace mw::cuda {

GpuSubtarget GpuSubtarget::named(std::string_view given) {
  constexpr int kOldest = 80;
  std::string name = lowercase(trim(given));
  if (name.empty() || name == "native")
    name = "sm_" + std::to_string(std::max(firstGpuCapability().value_or(kOldest), kOldest));
  if (name == "sm_90a")
    name.pop_back();
  int number = 0;
  const char *end = name.data() + name.size();
  if (!name.starts_with("sm_") || std::from_chars(name.data() + 3, end, number).ptr != end ||
      number < kOldest)
    throw InputError("--arch: for --target cuda, '" + name +
                     "' must be sm_80 or later, such as sm_86, sm_90 or sm_100");
  // From the table of compute capabilities in the CUDA programming guide. An architecture with no
  // tilings of its own takes those of the first one with as much shared memory.
  auto [kibibytes, relative] = std::pair<int64_t, const char *>(99, "sm_86");
  if (number == 80 || number == 87)
    std::tie(kibibytes, relative) = std::pair(163, "sm_80");
  if (number >= 90 && number < 120)
    std::tie(kibibytes, relative) = std::pair(227, "sm_90");
  return {name, kibibytes << 10, {TilingTable::shipped(name), TilingTable::shipped(relative)}};
}

} // namespace mw::cuda
