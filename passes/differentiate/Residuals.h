// The values of a forward block, as its backward pass reads them.
#pragma once

#include "passes/differentiate/RematPolicy.h"

namespace mw {

/// Recomputes, at the builder's insertion point, whatever was not saved.
class Residuals {
public:
  /// For a block whose backward pass stands in the block itself. Without a plan, all is saved.
  Residuals(OpBuilder &builder, Block *block, const RematPlan *plan)
      : builder(builder), block(block), plan(plan) {}

  /// For the body of a loop. `backward` gains a sliced operand for each stack that it comes to
  /// read, and `outer` must be building in front of it.
  Residuals(OpBuilder &builder, ScanOp forward, ScanOp backward, Residuals &outer)
      : builder(builder), block(forward.getBody()), plan(outer.plan), backward(backward),
        outer(&outer) {}

  Value read(Value value);
  const RematPlan &getPlan() const { return *plan; }

private:
  /// Null if the value has to be recomputed.
  Value findSaved(Value value);
  Value sliceOf(Value stack);
  Value recompute(OpResult result);

  OpBuilder &builder;
  Block *block;
  const RematPlan *plan;
  ScanOp backward;
  Residuals *outer = nullptr;
  DenseMap<Value, Value> known;
};

} // namespace mw
