// Emits a kernel's scalar regions.
#pragma once

#include "codegen/FloatOps.h"
#include "codegen/cpu/emit/Tasks.h"

namespace mw::cpu {

/// The values of a region at one point. Each is emitted when it is first asked for, and stays a
/// scalar if it is the same in all lanes.
class RegionEvaluator {
public:
  RegionEvaluator(const Task &task, Point point) : task(task), point(std::move(point)) {}

  /// For a point inside a loop that starts here. What is known must be the same there.
  RegionEvaluator at(Point inner) const;

  void bind(Value argument, Expr value) { known[argument] = value; }
  Expr evaluate(Value value);
  SmallVector<Expr> evaluateYield(Region &region);

  /// Emits now all of `region` that a loop along `axis` would only repeat.
  void hoist(Region &region, const LoopAxis &axis);

private:
  Expr emit(Operation *op);

  const Task &task;
  Point point;
  DenseMap<Value, Expr> known;
};

/// The values of `region` that may change along `axis`. Its arguments always may.
DenseSet<Value> valuesVaryingAlong(Region &region, const LoopAxis &axis);

/// The strides of the region's loads and indices.
SmallVector<ArrayRef<int64_t>> stridesIn(Region &region);

} // namespace mw::cpu
