// The RMS norm and the layer norm.
#pragma once

#include "frontends/nn/ModelBuilder.h"

namespace mw {

struct Norm {
  std::string name;
  double epsilon = 0;
  /// A layer norm subtracts the mean, and adds a bias.
  bool isLayerNorm = false;
  /// Whether the gain is stored less 1.
  bool isZeroCentered = false;
  /// The last dimensions, in letters, over which it normalises.
  std::string letters = "e";

  Value operator()(ModelBuilder &b, Value x) const;

  /// A norm of the same kind.
  Norm named(std::string other, std::string over = "e") const {
    return {std::move(other), epsilon, isLayerNorm, isZeroCentered, std::move(over)};
  }
};

} // namespace mw
