#include "runtime/cpu/Features.h"

#include "support/Error.h"
#include "support/Spelling.h"

#include <sys/utsname.h>

#include <map>

namespace mw {

/// Whether the host has each extension.
static const std::map<std::string, bool, std::less<>> &extensions() {
#define MW_HAS(name) {name, __builtin_cpu_supports(name) != 0}
  static const std::map<std::string, bool, std::less<>> all{
#if defined(__x86_64__)
      MW_HAS("sse3"),
      MW_HAS("ssse3"),
      MW_HAS("sse4.1"),
      MW_HAS("sse4.2"),
      MW_HAS("sse4a"),
      MW_HAS("popcnt"),
      MW_HAS("lzcnt"),
      MW_HAS("movbe"),
      MW_HAS("bmi"),
      MW_HAS("bmi2"),
      MW_HAS("avx"),
      MW_HAS("avx2"),
      MW_HAS("fma"),
      MW_HAS("fma4"),
      MW_HAS("xop"),
      MW_HAS("f16c"),
      MW_HAS("gfni"),
      MW_HAS("avxvnni"),
      MW_HAS("avx512f"),
      MW_HAS("avx512bw"),
      MW_HAS("avx512cd"),
      MW_HAS("avx512dq"),
      MW_HAS("avx512vl"),
      MW_HAS("avx512ifma"),
      MW_HAS("avx512vbmi"),
      MW_HAS("avx512vbmi2"),
      MW_HAS("avx512vnni"),
      MW_HAS("avx512bitalg"),
      MW_HAS("avx512vpopcntdq"),
      MW_HAS("avx512bf16"),
      MW_HAS("avx512fp16"),
#endif
  };
#undef MW_HAS
  return all;
}

std::string hostFamily() {
  utsname names{};
  ::uname(&names);
  return names.machine;
}

bool isKernelFeature(std::string_view feature) { return extensions().contains(feature); }

void requireHostRuns(const Platform &platform) {
  std::vector<std::string> missing;
  for (const std::string &feature : platform.features)
    if (feature != hostFamily() && !(isKernelFeature(feature) && extensions().at(feature)))
      missing.push_back(feature);
  if (!missing.empty())
    throw InputError("code for '" + platform.arch + "' needs " + join(missing, ", ") +
                     ", which this CPU lacks; compile without --arch on this machine, or for one "
                     "that it has, such as x86-64-v2");
}

} // namespace mw
