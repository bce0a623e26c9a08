// The optimizer, as ops of the training step.
#pragma once

#include "ir/TensorBuilder.h"
#include "support/Request.h"

namespace mw {

struct AdamWOptions {
  double beta1 = 0.9, beta2 = 0.999;
  double weightDecay = 0;
  std::optional<double> clip;

  void declare(auto option) {
    option(beta1, Flag{"beta1", "X", "AdamW's (default 0.9)"}, &Setting::fraction);
    option(beta2, Flag{"beta2", "X", "AdamW's (default 0.999)"}, &Setting::fraction);
    option(weightDecay, Flag{"weight-decay", "X", "On matrices only (default 0)"},
           &Setting::number);
    option(clip, Flag{"clip", "X", "The most that the norm of all gradients may be"},
           &Setting::positiveNumber);
  }
};

/// A weight with the running means of its gradient and of that gradient's square.
struct WeightState {
  Value weight, mean, meanSquare;
};

/// Computes what PyTorch's `clip_grad_norm_` and `AdamW` do. All values given to it are scalars,
/// unless they belong to a weight.
class AdamW {
public:
  struct Step {
    /// The loss's gradients are these, times `unit`.
    ArrayRef<Value> gradients;
    Value unit, loss, rate;
    /// How many updates there have been before.
    Value updates;
  };

  AdamW(TensorBuilder &builder, const AdamWOptions &options, const Step &step);

  /// Before clipping.
  Value gradientNorm() const { return norm; }

  /// Leaves the state as it is unless the loss and the norm are finite.
  WeightState update(const WeightState &old, Value gradient, bool isMatrix);

  /// `next` if the loss and the norm are finite, and otherwise `last`.
  Value commit(Value next, Value last);

private:
  /// `scalar` for each element of `like`, and in its type unless it is an i1.
  Value broadcastLike(Value scalar, Value like);

  TensorBuilder &b;
  AdamWOptions options;
  /// Scalars, in f64 but for the last.
  Value norm, toMean, toRootMeanSquare, stepSize, squareCorrection, decay, isFinite;
};

} // namespace mw
