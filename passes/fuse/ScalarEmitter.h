// Writes the scalar code of a kernel's region.
#pragma once

#include "ir/TensorBuilder.h"
#include "passes/fuse/FusionPlan.h"

#include <map>

namespace mw {

/// A stored tensor, and the place of an element in it.
struct Located {
  Value buffer;
  Affine place;
};

/// Gives the stored form of a value, making it first if need be.
using Store = function_ref<Value(Value)>;

/// The tensor that `tensor` is a view of, or itself. `map` becomes the index into that.
Value lookThroughViews(Value tensor, IndexMap &map);

/// From the index into the result of an `mw.dequantize`.
IndexMap indexOfCodes(IndexMap map);

/// Looks through the views that `tensor` is made of.
Located locate(Value tensor, IndexMap map, Store store);

class ScalarEmitter {
public:
  ScalarEmitter(Block *body, Location location, const FusionPlan &plan, Store store)
      : b(location, body, body->end()), plan(plan), store(store) {}

  /// The element of `tensor` at `map`, computed or loaded as the plan says.
  Value element(Value tensor, const IndexMap &map);
  /// The same, but computed whatever the plan says of `op` itself.
  Value compute(Operation *op, const IndexMap &map);

  /// The element of `op` at `map`, given its byte of the codes. It is not rounded to the op's type.
  Value widen(DequantizeOp op, Value byte, IndexMap map);

  /// Has `scalar`, converted, stand for this element.
  void define(Value tensor, const IndexMap &map, Value scalar);
  /// The element of `indices`, clamped into a dimension of this size, times `stride`. With
  /// `dropsOutside`, it is -1 where it had to be clamped.
  Value offset(Value indices, const IndexMap &map, int64_t size, int64_t stride = 1,
               bool dropsOutside = false);
  void yield(ValueRange scalars) { YieldOp::create(b, scalars); }

private:
  Value index(const Affine &affine);
  Value load(Value tensor, IndexMap map, ArrayRef<std::pair<size_t, Value>> dynamicIndices = {});
  Value computeGather(GatherOp op, const IndexMap &map);
  Value computePad(PadOp op, const IndexMap &map);

  TensorBuilder b;
  const FusionPlan &plan;
  Store store;
  std::map<std::pair<const void *, IndexMap>, Value> known;
};

} // namespace mw
