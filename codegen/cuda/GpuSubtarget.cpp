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
  int number = 0;
  const char *end = name.data() + name.size();
  if (!name.starts_with("sm_") || std::from_chars(name.data() + 3, end, number).ptr != end ||
      number < kOldest)
    throw InputError("--arch: for --target cuda, '" + name +
                     "' must be sm_80 or later, such as sm_86, sm_90 or sm_100");
  // From the table of compute capabilities in the CUDA programming guide.
  int64_t kibibytes = 99;
  if (number == 80 || number == 87)
    kibibytes = 163;
  if (number >= 90 && number < 120)
    kibibytes = 227;
  return {name, kibibytes << 10};
}

} // namespace mw::cuda
