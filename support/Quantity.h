// Sizes and counts, as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace mw {

/// "512 B", "1.50 GiB".
std::string formatBytes(int64_t bytes);

/// With a decimal prefix before `unit`: "1.34 TFLOP", or "135 M" without one.
std::string formatCount(double count, std::string_view unit = "");

/// "1.23 s", "45.6 ms".
std::string formatSeconds(double seconds);

/// "45%", or "0.4%" if it is small.
std::string formatPercent(double share);

/// Reads "4096", "128k" or "1M", in powers of 1,024. Throws an InputError that names `what`.
int64_t parseCount(std::string_view text, std::string_view what);

/// Reads "16GiB", "16G" (both powers of 1,024), "16GB" (powers of 1,000) or "1.5GiB". Throws an
/// InputError that names `what`.
int64_t parseBytes(std::string_view text, std::string_view what);

} // namespace mw
