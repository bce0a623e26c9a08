// Gated DeltaNet (arXiv 2412.06464): linear attention under the gated delta rule, after a short
// convolution.
#pragma once

#include "frontends/nn/Activation.h"
#include "frontends/nn/LinearLayer.h"
#include "frontends/nn/Norm.h"

namespace mw {

struct GatedDeltaNet {
  std::string name;
  /// These give "HD", "HD" and "HGE".
  std::vector<LinearLayer> queryKeyValue;
  /// These give "HGE", "HG" and "HG": the outputs' gate, how much a token writes, and how fast the
  /// state decays.
  LinearLayer gate, rate, step;
  /// Of each head's output.
  Norm norm;
  LinearLayer output;
  /// After the convolution.
  Activation activation = nullptr;

  Value operator()(ModelBuilder &b, Value x) const;
};

} // namespace mw
