// A partitioned loop whose iterations can be in a pipeline at the same time.
#pragma once

#include "ir/Ops.h"

#include "mlir/IR/IRMapping.h"

namespace mw {

/// Its body has one staged loop, or a forward and then a backward one. These *passes* cut the rest
/// of the body into *segments*, numbered from 0: in training the embedding, the loss with its
/// derivative, and the embedding's derivative.
///
/// What the loop carries is state that a pass updates layer by layer, or else a sum.
class MicroBatchLoop {
public:
  /// May rewrite the body, to the same effect. Nothing if the iterations depend on each other in
  /// any other way, or if a segment needs more than one stage.
  static std::optional<MicroBatchLoop> match(ScanOp loop, const Mesh &mesh);
  /// Puts a loop of one iteration around a staged one.
  static MicroBatchLoop around(ScanOp staged);

  ScanOp loop;
  SmallVector<ScanOp, 2> passes;

  /// What a segment adds to a sum, or gives for a stack, of the loop's results.
  struct Output {
    size_t segment;
    OpResult result;
    Value value;
  };
  SmallVector<Output> terms, slices;
  /// The values of the middle segment that the backward pass or the last segment reads. They travel
  /// with what that pass carries.
  SmallVector<Value> riders;

  /// The result of `loop` that a stack of a pass goes to. Null if it is for the backward pass.
  OpResult destinationOf(Value stack) const;
  /// Clones what `values` need of the body, beyond what `known` has. So each stage computes for
  /// itself what follows from a micro-batch's data, such as masks and positions.
  void compute(OpBuilder &b, ValueRange values, IRMapping &known) const;

private:
  explicit MicroBatchLoop(ScanOp loop);
  bool isPipelined(const Mesh &mesh);
  bool fitsInPasses(ScanOp pass);
  void findOutputs();
  Value partOf(Value sum, size_t segment);
  /// The ops that `values` need, in no order. The search stops at the values that `isKnown`.
  SmallVector<Operation *> opsFor(ValueRange values, function_ref<bool(Value)> isKnown) const;

  /// The first segment in which each value can be computed, if that is not segment 0.
  DenseMap<Value, size_t> segments;
};

} // namespace mw
