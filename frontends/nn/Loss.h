// The language-modelling loss.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// A label that the loss ignores.
constexpr int64_t kIgnoredLabel = -100;

/// Two scalars: the sum, in at least f32, of the cross-entropy of each position's logits against
/// the next position's label; and the number of those targets, in i64.
std::pair<Value, Value> sumLosses(TensorBuilder &b, Value logits, Value labels);

/// Their quotient, or 0 if there is no target.
Value buildLoss(TensorBuilder &b, Value logits, Value labels);

} // namespace mw
