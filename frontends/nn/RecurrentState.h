// What a recurrent layer carries from one call of a serving program to the next, and how it treats
// documents and padding.
#pragma once

#include "frontends/nn/ModelBuilder.h"

namespace mw {

/// A tensor of f32 or f64 for each layer and row, sharded by heads. Outside serving there is none.
class RecurrentState {
public:
  /// `letters` spell it, without the batch.
  RecurrentState(ModelBuilder &b, StringRef name, StringRef letters);

  /// Null outside serving.
  Value old() const { return value; }
  void update(Value next);

private:
  ModelBuilder &b;
  BlockArgument all;
  Value value;
};

/// `x`, which begins with the batch and the length, with `fill` at padding, or at the first token
/// of each document.
Value fillPadding(ModelBuilder &b, Value x, double fill);
Value fillStarts(ModelBuilder &b, Value x, double fill);

} // namespace mw
