// The feed-forward block.
#pragma once

#include "frontends/nn/Activation.h"
#include "frontends/nn/LinearLayer.h"

namespace mw {

/// With a gate it is down(activation(gate x) * up x), and otherwise down(activation(up x)).
struct Mlp {
  std::string name;
  Activation activation = nullptr;
  std::optional<LinearLayer> gate;
  LinearLayer up, down;

  Value operator()(ModelBuilder &b, Value x) const;
};

} // namespace mw
