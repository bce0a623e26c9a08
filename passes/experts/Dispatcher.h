// Rewrites a routed region to run on the devices of its experts.
#pragma once

#include "passes/experts/Buckets.h"
#include "passes/experts/RoutedRegion.h"

namespace mw {

class Dispatcher {
public:
  Dispatcher(const RoutedRegion &region, const Mesh &mesh);

  const DispatchPlan::Problem &getProblem() const { return problem; }

  /// Replaces the region's ops.
  void run(const DispatchPlan &given);

private:
  /// One round's tensors. They are futures while they are on their way.
  struct Round {
    Value number;
    /// The slots' experts, and then the region's inputs; later, its results.
    SmallVector<Value> tensors;
  };

  void addInput(RowTensor tensor);
  Shape rowShape(RowTensor tensor) const;
  Value flatten(RowTensor tensor);
  Value gatherRows(RowTensor tensor);

  SmallVector<Value> runRounds(ArrayRef<Value> numbers);
  Round send(Value number);
  void compute(Round &round);
  Value rowsOf(RowTensor tensor, ArrayRef<Value> arrived);
  Value collect(size_t result, ArrayRef<Round> rounds);
  SmallVector<Value> addOverflow(ArrayRef<Value> totals);
  Value finish(RowTensor result, Value total);

  Value startExchange(Value sent, StringRef what);
  Value awaitExchange(Value sent) { return plan->peers > 1 ? b.wait(sent) : sent; }
  std::string because(const Twine &does) const;

  const RoutedRegion &region;
  DeviceBuilder b;
  DispatchPlan::Problem problem;
  const DispatchPlan *plan = nullptr;
  std::optional<Buckets> buckets;
  /// The rows in the fullest bucket, if the usual rounds may not hold them.
  Value longest;

  /// The tensors that travel to the experts, and each as a table that a row's number indexes.
  SmallVector<RowTensor> inputs;
  SmallVector<Value> tables;
  /// For an operand that only repeats a narrower tensor: that tensor, which travels in its place.
  DenseMap<Value, Value> narrowed;
  SmallVector<RowTensor> results;
};

} // namespace mw
