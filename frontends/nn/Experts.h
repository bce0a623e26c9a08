// The mixture of experts: each token goes through the gated MLPs that a router chooses for it.
#pragma once

#include "frontends/nn/Mlp.h"
#include "frontends/nn/Router.h"

namespace mw {

/// One weight of all the experts.
struct ExpertWeight {
  /// Within the block's module. With "{}" in it, each expert has a tensor of its own.
  std::string name;
  /// The dimensions in the checkpoint, in letters. One tensor for all begins with "x".
  std::vector<StringRef> stored;
  /// The name of its bias, if it has one.
  std::string bias = {};
};

/// One way in which checkpoints hold the experts.
struct ExpertLayout {
  std::string router;
  /// The gate and the projection up; or one weight for both, whose 'w' tells them apart.
  std::vector<ExpertWeight> up;
  ExpertWeight down;

  /// Each expert is a module of three linear layers.
  static ExpertLayout separate(std::string router, const std::string &gate, const std::string &up,
                               const std::string &down);
  /// As transformers holds them in memory.
  static ExpertLayout fused(std::string router);
};

/// Gives the hidden activations from the gates and what they gate, in at least f32.
using Gating = std::function<Value(TensorBuilder &b, Value gates, Value linear)>;

/// activation(gates) * linear.
Gating gateBy(Activation activation);

struct Experts {
  std::string name;
  /// Its name is the layout's.
  Router router;
  /// The first that the checkpoint has is used, or else the first.
  std::vector<ExpertLayout> layouts;
  Gating gating;
  /// An MLP that every token goes through too.
  std::optional<Mlp> shared = {};
  /// Gives "I", whose sigmoid multiplies what that MLP adds.
  std::optional<LinearLayer> sharedGate = {};

  Value operator()(ModelBuilder &b, Value x) const;
};

} // namespace mw
