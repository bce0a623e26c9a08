#include "runtime/tensors/NarrowName.h"

#include <algorithm>
#include <array>
#include <sstream>

namespace mw {

constexpr std::array<std::string_view, 4> kNarrowFormats{"int8", "int4", "fp8", "mxfp4"};

std::optional<NarrowName> NarrowName::parse(std::string_view name) {
  size_t colon = name.rfind(':');
  if (colon == std::string_view::npos)
    return std::nullopt;
  std::string fields(name.substr(colon + 1)), format;
  std::ranges::replace(fields, '.', ' ');
  NarrowName parsed{.matrix = std::string(name.substr(0, colon)),
                    .isScales = name.ends_with(".scales"),
                    .isTransposed = name.find(".transposed", colon) != std::string_view::npos};
  std::istringstream(fields) >> format >> parsed.group >> parsed.blockRows >> parsed.blockColumns;
  const auto *known = std::ranges::find(kNarrowFormats, format);
  if (known == kNarrowFormats.end())
    return std::nullopt;
  parsed.format = static_cast<NarrowFormat>(known - kNarrowFormats.begin());
  bool hasBlocks =
      parsed.format != NarrowFormat::Fp8 || (parsed.blockRows > 0 && parsed.blockColumns > 0);
  bool isSound = parsed.group > 0 && parsed.group % parsed.codesInByte() == 0 && hasBlocks;
  return isSound && parsed.spell() == name ? std::optional(parsed) : std::nullopt;
}

std::string NarrowName::spell() const {
  std::string name = matrix + ":" + std::string(kNarrowFormats[static_cast<size_t>(format)]) + "." +
                     std::to_string(group);
  if (format == NarrowFormat::Fp8)
    name += "." + std::to_string(blockRows) + "." + std::to_string(blockColumns);
  return name + (isTransposed ? ".transposed" : "") + (isScales ? ".scales" : "");
}

std::vector<std::string> NarrowName::sources() const {
  if (format == NarrowFormat::Mxfp4)
    return {matrix + "_blocks", matrix + "_scales"};
  if (format == NarrowFormat::Fp8)
    return {matrix, matrix + "_scale_inv"};
  return {matrix};
}

int64_t weightsInElement(std::string_view name) {
  std::optional<NarrowName> narrow = NarrowName::parse(name.substr(0, name.rfind('[')));
  return narrow && !narrow->isScales ? narrow->codesInByte() : 1;
}

} // namespace mw
