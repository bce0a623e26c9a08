// Copies an attention's regions to where its scores are computed.
#pragma once

#include "ir/TensorBuilder.h"

namespace mw {

/// What one computation of an attention works on: whole tensors, or the tiles at hand.
struct AttentionInputs {
  Value query, key, value;
  SmallVector<Value> extras;
  /// The global index along each score dimension, as a vector.
  std::array<Value, 5> positions;
  /// Where padding, whose position is the whole size, must be masked.
  SmallVector<ScoreDim> padded;
  /// For a gradient only: the output's gradient, and the rows' maxima, sums and deltas.
  Value outputGrad, max, sum, delta;
  /// Which part of a halo the keys are, if they are one.
  std::optional<size_t> haloPart;
};

/// Gives the element of `tensor`, whose dimensions are `dims` of the scores, that goes with a
/// score.
using ElementReader = std::function<Value(Value tensor, ArrayRef<ScoreDim> dims)>;

class ScoreCode {
public:
  /// Builds for a whole tensor of scores of this `shape`, or if that is empty as scalar code.
  ScoreCode(TensorBuilder &b, AnyAttention op, const AttentionInputs &inputs, ElementReader read,
            ArrayRef<int64_t> shape = {})
      : b(b), op(op), inputs(inputs), read(std::move(read)), shape(shape) {}

  /// The changed score, and for a gradient its derivative. The op must have a score region.
  SmallVector<Value> score(Value scaled) { return copy(op.getScore(), scaled); }

  bool hasMask() { return !op.getMask().empty() || !inputs.padded.empty(); }
  /// Null if every key is seen.
  Value mask();

  /// Null without dropout.
  Value dropout() { return op.getDropout().empty() ? Value() : copy(op.getDropout(), {}).front(); }

private:
  Value position(ScoreDim dim) { return read(inputs.positions[static_cast<size_t>(dim)], dim); }
  SmallVector<Value> copy(Region &region, Value score);
  void widen(Operation *scalar);

  TensorBuilder &b;
  AnyAttention op;
  const AttentionInputs &inputs;
  ElementReader read;
  ArrayRef<int64_t> shape;
};

} // namespace mw
