// What a model's configuration says of its tokens.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace mw {

struct TokenFacts {
  int64_t vocabulary;
  /// The longest text that the model was made for.
  int64_t maxLength;
  /// What every position must stay below, if anything.
  std::optional<int64_t> positionLimit;
  /// The length beyond which a text gets other rope frequencies, for its earlier tokens too.
  std::optional<int64_t> ropeSwitch;
};

/// Throws an InputError.
TokenFacts readTokenFacts(const std::filesystem::path &folder);

} // namespace mw
