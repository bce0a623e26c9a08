// The values of a forward block, as its backward pass reads them.
#pragma once

#include "passes/differentiate/RematPolicy.h"

namespace mw {

/// Recomputes, at the builder's place, whatever was not kept.
class Tape {
public:
  /// For a block whose backward pass stands in the block itself. Without `kept`, all is kept.
  Tape(OpBuilder &builder, Block *block, const Kept *kept)
      : builder(builder), block(block), kept(kept) {}

  /// For the body of a loop. `backward` gains a sliced operand for each stack that it comes to
  /// read, and `outer` must be building in front of it.
  Tape(OpBuilder &builder, ScanOp forward, ScanOp backward, Tape &outer)
      : builder(builder), block(forward.getBody()), kept(outer.kept), backward(backward),
        outer(&outer) {}

  Value read(Value value);

private:
  /// Null if the value has to be recomputed.
  Value find(Value value);
  Value sliceOf(Value stack);
  Value recompute(OpResult result);

  OpBuilder &builder;
  Block *block;
  const Kept *kept;
  ScanOp backward;
  Tape *outer = nullptr;
  DenseMap<Value, Value> known;
};

} // namespace mw
