// Ops of a device's program, run on some of their tokens.
#pragma once

#include "ir/TensorBuilder.h"
#include "passes/block/TokenSplit.h"

namespace mw {

/// `size` of the tokens, with the chunks of tensors that have been made for them.
class TokenChunk {
public:
  TokenChunk(Operation *origin, int64_t size) : builder(origin), size(size) {}
  virtual ~TokenChunk() = default;

  /// The index of each token among all, as a vector.
  virtual Value positions() = 0;

  /// The chunk of `whole`, whose tokens run along `dim`.
  Value of(Value whole, size_t dim);
  SmallVector<Value> operandsOf(Operation *op, const TokenSplit &split);

  /// Runs an op whose result has tokens, which `of` then knows.
  Value run(Operation *op, const TokenSplit &split);

  /// A copy of `op` that takes other operands, and gives another type.
  Value cloneWith(Operation *op, ValueRange operands, RankedTensorType type);

  Shape shapeOfChunk(Value whole, size_t dim) const;

protected:
  void define(Value whole, size_t dim, Value chunk) { chunks[{whole, dim}] = chunk; }

  /// The chunk of a tensor that is in memory.
  virtual Value read(Value whole, size_t dim) { return builder.take(whole, dim, positions()); }

  TensorBuilder builder;
  int64_t size;

private:
  DenseMap<std::pair<Value, size_t>, Value> chunks;
};

/// Starts on `tile` the gather or the reduction that `start` does on a larger one. The shardings
/// that the collective keeps are left out of its layouts, since it moves parts of local shards
/// whatever their global positions.
StartOp startOnChunk(TensorBuilder &builder, StartOp start, Value tile);

} // namespace mw
