// Ops of a device's program, run on some of their tokens.
#pragma once

#include "ir/TensorBuilder.h"
#include "passes/block/Cut.h"

namespace mw {

/// `size` of the tokens, with the parts of tensors that have been made for them.
class Part {
public:
  Part(Operation *origin, int64_t size) : builder(origin), size(size) {}
  virtual ~Part() = default;

  /// The index of each token among all, as a vector.
  virtual Value positions() = 0;

  /// The part of `whole`, whose tokens run along `dim`.
  Value of(Value whole, size_t dim);
  SmallVector<Value> operandsOf(Operation *op, const Cut &cut);

  /// Runs an op whose result has tokens, which `of` then knows.
  Value run(Operation *op, const Cut &cut);

  /// A copy of `op` that takes other operands, and gives another type.
  Value cloneWith(Operation *op, ValueRange operands, RankedTensorType type);

  Shape shapeOfPart(Value whole, size_t dim) const;

protected:
  void define(Value whole, size_t dim, Value part) { parts[{whole, dim}] = part; }

  /// The part of a tensor that is in memory.
  virtual Value read(Value whole, size_t dim) { return builder.take(whole, dim, positions()); }

  TensorBuilder builder;
  int64_t size;

private:
  DenseMap<std::pair<Value, size_t>, Value> parts;
};

/// Starts on `tile` the gather or the reduction that `start` does on a larger one. The cuts that
/// the collective keeps are left out of its layouts: it moves places of tiles, and need not know
/// where those lie.
StartOp startOnPart(TensorBuilder &builder, StartOp start, Value tile);

} // namespace mw
