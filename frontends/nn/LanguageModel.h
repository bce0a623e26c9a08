// A decoder-only language model, from token ids to logits.
#pragma once

#include "frontends/nn/LayerStack.h"
#include "frontends/nn/Norm.h"

namespace mw {

struct Embedding {
  /// The paths of the table of tokens and, if there is one, of the table of positions.
  std::string tokens, positions;
  /// Whether the rows are multiplied by the square root of the width.
  bool isScaled = false;
  /// What else they are multiplied by.
  double gain = 1;
  /// The row that gets no gradient from being looked up.
  std::optional<int64_t> paddingToken;

  Value operator()(ModelBuilder &b) const;
};

struct OutputHead {
  std::string name = "lm_head";
  /// Whether it has the weight of the token embedding.
  bool isTied = false;
  /// A logit x becomes cap tanh(x / cap).
  std::optional<double> softCap;
  /// Divides the logits.
  double temperature = 1;
};

struct LanguageModel {
  ModelSizes sizes;
  Embedding embedding;
  LayerStack layers;
  Norm finalNorm;
  OutputHead head;
  /// What every position must stay below, if anything.
  std::optional<int64_t> positionLimit;
  /// The length beyond which a text gets other rope frequencies, for its earlier tokens too.
  std::optional<int64_t> ropeSwitch;
  /// The weight of the load-balancing loss within the loss.
  double routerLoss = 0;

  /// Gives the logits of the builder's tokens: [batch, length, vocabulary]. With a cache it gives
  /// the last position's only: [batch, vocabulary], in at least f32.
  Value operator()(ModelBuilder &b) const;
};

} // namespace mw
