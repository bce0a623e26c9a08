#include "support/Quantity.h"

#include "support/Error.h"
#include "support/Spelling.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <optional>

namespace mw {

constexpr std::string_view kPrefixes = "KMGTPE";

/// Scales `value` down by powers of `base`, and prints three figures and the prefix.
static std::string withPrefix(double value, double base) {
  size_t power = 0;
  for (; value >= base && power < kPrefixes.size(); ++power)
    value /= base;
  int decimals = power == 0 || value >= 100 ? 0 : (value >= 10 ? 1 : 2);
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f ", decimals, value);
  return text.data() + std::string(power == 0 ? "" : kPrefixes.substr(power - 1, 1));
}

std::string formatBytes(int64_t bytes) {
  return withPrefix(static_cast<double>(bytes), 1024) + (bytes < 1024 ? "B" : "iB");
}

std::string formatCount(double count, std::string_view unit) {
  return std::string(trim(withPrefix(count, 1000) + std::string(unit)));
}

std::string formatSeconds(double seconds) {
  auto [scale, unit] = seconds >= 1      ? std::pair(1.0, "s")
                       : seconds >= 1e-3 ? std::pair(1e3, "ms")
                                         : std::pair(1e6, "us");
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), seconds >= 100 ? "%.0f %s" : "%.3g %s", scale * seconds,
                unit);
  return text.data();
}

std::string formatPercent(double share) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f%%", std::abs(share) < 0.1 ? 1 : 0, 100 * share);
  return text.data();
}

/// A positive number with an optional prefix, which stands for a power of `base`.
static std::optional<double> parseScaled(std::string_view text, double base) {
  double value = 0;
  const char *last = text.data() + text.size();
  auto [end, error] = std::from_chars(text.begin(), last, value, std::chars_format::general);
  std::string_view prefix = trim({end, last});
  if (error != std::errc() || prefix.size() > 1)
    return std::nullopt;
  if (!prefix.empty()) {
    size_t power = lowercase(kPrefixes).find(prefix);
    if (power == std::string::npos)
      return std::nullopt;
    value *= std::pow(base, power + 1);
  }
  return value >= 1 && value <= 0x1p62 ? std::optional(value) : std::nullopt;
}

int64_t parseCount(std::string_view text, std::string_view what) {
  std::optional<double> value = parseScaled(lowercase(trim(text)), 1024);
  if (!value || *value != std::floor(*value))
    throw InputError(std::string(what) + ": '" + std::string(text) +
                     "' is not a positive whole number such as 4096, 128k or 1M");
  return static_cast<int64_t>(*value);
}

int64_t parseBytes(std::string_view text, std::string_view what) {
  std::string number = lowercase(trim(text));
  double base = 1024;
  if (number.ends_with("ib")) {
    number.resize(number.size() - 2);
  } else if (number.ends_with('b')) {
    number.pop_back();
    base = 1000;
  }
  std::optional<double> value = parseScaled(number, base);
  if (!value)
    throw InputError(std::string(what) + ": '" + std::string(text) +
                     "' is not a size such as 512MiB or 16GB");
  return static_cast<int64_t>(*value);
}

} // namespace mw
