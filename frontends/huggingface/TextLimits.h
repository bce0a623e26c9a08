// How long a text a model takes, as far as its configuration says.
#pragma once

#include <filesystem>
#include <optional>

namespace mw {

struct TextLimits {
  /// The longest that it was made for.
  std::optional<int64_t> maxLength;
  /// What every position must stay below.
  std::optional<int64_t> positions;
  /// A model that is built for a longer text treats the earlier tokens differently too.
  std::optional<int64_t> ropeSwitch;
};

/// Throws an InputError.
TextLimits readTextLimits(const std::filesystem::path &folder);

} // namespace mw
