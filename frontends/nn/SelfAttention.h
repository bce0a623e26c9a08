// The attention block: projections, norms and rope on the heads, and causal attention.
#pragma once

#include "frontends/nn/LinearLayer.h"
#include "frontends/nn/Norm.h"
#include "frontends/nn/Rope.h"

namespace mw {

struct SelfAttention {
  std::string name;
  /// The query gives "hgd", and the output takes it. The key and the value give "kd".
  LinearLayer query, key, value, output;
  /// These come before the rope.
  std::optional<Norm> queryNorm, keyNorm;
  /// May be null.
  std::shared_ptr<const Rope> rope;
  /// Whether a query sees only the model's window.
  bool slides = false;
  /// In place of 1 / sqrt(head size).
  std::optional<double> scale;
  /// A score s becomes cap tanh(s / cap).
  std::optional<double> softCap;
  /// Whether the scores of layer i are also divided by i + 1.
  bool scalesByDepth = false;
  /// Whether each head has a weight `sinks`, a score that takes a share of the softmax.
  bool hasSinks = false;
  /// Gives "hgd", whose sigmoid multiplies the heads' outputs.
  std::optional<LinearLayer> gate = {};

  Value operator()(ModelBuilder &b, Value x) const;
};

/// Among the builder's tokens themselves, without a cache.
AttentionOp attendCausally(ModelBuilder &b, Value query, Value key, Value value,
                           std::optional<int64_t> window);

} // namespace mw
