// Picks the next token from its logits.
#pragma once

#include "support/Request.h"

#include <cstdint>
#include <span>

namespace mw::text {

/// Applied in this order, as in transformers.
struct Sampling {
  /// 0 takes the likeliest token, the first of equals.
  double temperature = 0;
  /// Keeps so many of the likeliest tokens, or with 0 all.
  int64_t topK = 0;
  /// Keeps the fewest of those whose probabilities reach this together.
  double topP = 1;

  void declare(auto option) {
    option(temperature, Flag{"temperature", "X", "Sample (default: take the likeliest token)"},
           &Setting::number);
    option(topK, Flag{"top-k", "K", "Sample among the K likeliest tokens"}, &Setting::count);
    option(topP, Flag{"top-p", "P", "Sample among the likeliest tokens that together reach P"},
           &Setting::number);
  }

  /// Whether all are finite, or else minus infinity.
  static bool canPick(std::span<const float> logits);
  /// `bits` are random.
  int64_t pick(std::span<const float> logits, uint64_t bits) const;
};

} // namespace mw::text
