// The language-modelling loss.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// A label that is no target.
constexpr int64_t kIgnoredLabel = -100;

/// The mean cross-entropy of each position's logits against the next position's label: a scalar of
/// at least f32, and 0 if there is no target.
Value buildLoss(TensorBuilder &b, Value logits, Value labels);

} // namespace mw
