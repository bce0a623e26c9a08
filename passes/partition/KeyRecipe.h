// How a device's keys and values are made from much narrower tensors, as latent attention's are. A
// ring can send those in their place, and make the keys and values again after each hop.
#pragma once

#include "ir/TensorBuilder.h"

#include "llvm/ADT/SetVector.h"

namespace mw {

class KeyRecipe {
public:
  /// Of the tiles [batch, length, heads, size]. Nothing unless the sources are several times
  /// smaller.
  static std::optional<KeyRecipe> find(Value key, Value value);

  ArrayRef<Value> getSources() const { return sources.getArrayRef(); }
  int64_t sourceBytes() const;
  double flops() const;

  /// The keys and values of another device, from its sources.
  std::array<Value, 2> apply(TensorBuilder &b, ValueRange others) const;

private:
  using TokenTensor = std::pair<Value, size_t>;

  /// The fewest bytes from which the tensor can be made.
  int64_t leastBytes(TokenTensor tensor, int depth);
  void collect(TokenTensor tensor);

  std::array<Value, 2> results;
  DenseMap<TokenTensor, int64_t> least;
  llvm::SetVector<Value> sources;
  /// Operands come first.
  llvm::SetVector<Operation *> ops;
};

} // namespace mw
