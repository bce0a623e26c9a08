// The frequencies of rotary position embeddings, with each way of scaling them.
#pragma once

#include "frontends/huggingface/Config.h"

namespace mw {

struct Rope {
  /// Radians for each step in position. Entry i rotates elements i and i + d/2 of a head.
  std::vector<double> frequencies;
  /// Multiplies the cosines and the sines.
  double amplitude = 1;
  /// Whether these frequencies hold only up to the model's maximum length.
  bool isBounded = false;
};

Rope readRope(const Config &config, int64_t headSize, int64_t maxLength);

} // namespace mw
