// The router of a mixture of experts: it chooses each token's experts, and weighs them.
#pragma once

#include "frontends/nn/ModelBuilder.h"

namespace mw {

/// Both are [batch, length, choices].
struct Routing {
  Value experts;
  /// In at least f32.
  Value weights;
};

struct Router {
  enum class Scoring : uint8_t { Softmax, Sigmoid };
  /// The experts are in `count` equal groups, and a token chooses only within the `chosen` best. A
  /// group's score is the sum of its two highest.
  struct Groups {
    int64_t count, chosen;
  };

  std::string name;
  bool hasBias = false;
  Scoring scoring = Scoring::Softmax;
  /// Whether the chosen experts' scores are divided by their sum. They are then multiplied by
  /// `scale`.
  bool normalises = true;
  double scale = 1;
  /// The name of a frozen bias on the scores that changes the choice but not the weights, if any.
  std::string choiceBias;
  std::optional<Groups> groups;

  Routing operator()(ModelBuilder &b, Value x) const;
};

/// [batch, length, experts]: each expert's weight, or 0 where it is not chosen.
Value spreadOverExperts(ModelBuilder &b, const Routing &routing);

// The following need `recordsRouting`, and come after the last layer. Padding is not counted.

/// [layers, experts]: the tokens that chose each expert. Null if the model has no router.
Value expertLoads(ModelBuilder &b);

/// The load-balancing loss of Switch Transformers (arXiv 2101.03961), over all layers as
/// transformers takes it. Those of a step's micro-batches add up to the whole batch's.
Value balancingLoss(ModelBuilder &b);

/// The sum of `value` over all micro-batches, which gets no gradient.
Value batchTotal(TensorBuilder &b, Value value);

} // namespace mw
