// The language-modelling loss.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// A label that the loss ignores.
constexpr int64_t kIgnoredLabel = -100;

/// For each position: the cross-entropy of its logits against the next position's label, in at
/// least f32, or else 0; and whether that label is a target.
std::pair<Value, Value> tokenLosses(TensorBuilder &b, Value logits, Value labels);

/// Two scalars: the sum of those losses, and the number of targets, in i64.
std::pair<Value, Value> sumLosses(TensorBuilder &b, Value logits, Value labels);

/// Their quotient, or 0 if there is no target.
Value buildLoss(TensorBuilder &b, Value logits, Value labels);

} // namespace mw
