// Dropout whose mask is a hash of each element's global index. So it depends on neither the mesh
// nor blocking, and is the same when it is recomputed.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// The input of a model with dropout: [batch] of i64, which seed each row's mask.
constexpr llvm::StringLiteral kDropoutKeys = "dropout_keys";

/// `splitMix`, on scalars or tensors of i64.
Value hashCounter(TensorBuilder &b, Value key, Value counter);

class Dropout {
public:
  enum class Site : uint8_t { Embedding, AttentionWeights, AttentionOutput, MlpOutput };

  /// Drops nothing.
  Dropout() = default;
  Dropout(Value keys, double probability) : keys(keys), probability(probability) {}

  explicit operator bool() const { return keys != nullptr; }

  /// With a mask of its own for the layer of this number, an i64 scalar.
  Dropout inLayer(TensorBuilder &b, Value layer) const;

  /// `x` is [batch, length, embed].
  Value apply(TensorBuilder &b, Site site, Value x) const;
  void applyToWeights(TensorBuilder &b, AttentionOp attention) const;

private:
  Value keysOf(TensorBuilder &b, Site site) const;
  Value isKept(TensorBuilder &b, Value key, Value index) const;

  Value keys;
  double probability = 0;
};

} // namespace mw
