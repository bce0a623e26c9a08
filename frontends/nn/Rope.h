// Rotary position embeddings.
#pragma once

#include "frontends/nn/ModelBuilder.h"

namespace mw {

/// Rotates the first 2n elements of each head, element i with element i + n, and leaves the others.
/// Layers that share one `Rope` share its tables.
struct Rope {
  /// For a text of over `length` tokens, all of which then use these frequencies.
  struct Extension {
    int64_t length;
    std::vector<double> frequencies;
  };

  /// The location of its tables.
  std::string path;
  /// Radians for each step in position, for each of the n pairs in a head of `headSize`. A model
  /// that was shrunk to smaller heads uses a sample of them.
  std::vector<double> frequencies;
  int64_t headSize = 0;
  /// Multiplies the cosines and the sines.
  double amplitude = 1;
  std::optional<Extension> extension;
  /// Whether a head comes with each pair side by side. It leaves as two halves all the same, which
  /// changes no product of a query and a key.
  bool isInterleaved = false;
  /// What DeepSeek's attention multiplies its scores by under this rope.
  double sharpening = 1;

  /// `x` is [batch, length, ..., head size].
  Value operator()(ModelBuilder &b, Value x) const;
};

} // namespace mw
