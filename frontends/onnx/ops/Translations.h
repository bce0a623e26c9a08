// The supported ops. Each file here lists those of one family at its end.
#pragma once

#include "frontends/onnx/NodeSite.h"

namespace mw::onnx {

/// Returns the first output, and gives the site any others.
using Translation = Value (*)(NodeSite &);
using Translations = llvm::StringMap<Translation>;

Translations attentionOps();
Translations contractionOps();
Translations controlFlowOps();
Translations elementwiseOps();
Translations indexingOps();
Translations movementOps();
Translations normalisationOps();
Translations reductionOps();
Translations sourceOps();

inline const Translations &translations() {
  static const Translations all = [] {
    Translations table;
    for (auto family : {attentionOps, contractionOps, controlFlowOps, elementwiseOps, indexingOps,
                        movementOps, normalisationOps, reductionOps, sourceOps})
      for (const auto &entry : family())
        table[entry.getKey()] = entry.getValue();
    return table;
  }();
  return all;
}

// Exporters merge the leading dimensions of a tensor for an op that takes few, and split them again
// afterwards. Batch and length in one dimension could not both be sharded, so such ops
// are applied to the tensor as it was.

/// What `tensor` was before all but its last `kept` dimensions were merged, or else itself.
inline Value unmerged(Value tensor, size_t kept) {
  auto merge = tensor.getDefiningOp<ReshapeOp>();
  return merge && rankOf(tensor) > kept && rankOf(merge.getInput()) > rankOf(tensor) &&
                 shapeOf(merge.getInput()).take_back(kept) == shapeOf(tensor).take_back(kept)
             ? merge.getInput()
             : tensor;
}

/// A reshape that absorbs one before it.
inline Value reshape(TensorBuilder &b, Value tensor, ArrayRef<int64_t> shape) {
  auto earlier = tensor.getDefiningOp<ReshapeOp>();
  return b.reshape(earlier ? earlier.getInput() : tensor, shape);
}

/// The inputs may be empty.
Value concatenate(NodeSite &n, ValueRange inputs, int64_t dim);

} // namespace mw::onnx
