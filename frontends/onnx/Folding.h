// Works out at import what a graph computes from its shapes and its constants.
#pragma once

#include "ir/TensorBuilder.h"
#include "runtime/tensors/HostTensor.h"

namespace mw::onnx {

/// No constant that is made here has more elements, unless all are the same.
constexpr int64_t kMaxFoldedElements = int64_t{1} << 22;

/// The dialect has no tensor without elements. In the reader such a tensor is a constant, which the
/// translation of each op that takes it leaves unused.
inline bool isEmpty(ArrayRef<int64_t> shape) { return llvm::is_contained(shape, 0); }
inline bool isEmpty(Value tensor) { return isEmpty(shapeOf(tensor)); }
Value makeEmpty(TensorBuilder &b, ArrayRef<int64_t> shape, Type element);

/// A constant of this type, from its elements or from one that stands for all.
Value makeConstant(TensorBuilder &b, RankedTensorType type, const HostTensor &elements);

/// The value of every element, if the tensor is such a constant.
std::optional<double> getSplat(Value tensor);

/// If the operands of `op` are constants, and its result needs no more room than they do: that
/// result, as a constant just before it. Otherwise null.
Value foldOp(Operation *op);

/// The elements of `tensor` as f64 or i64, where `argument` gives those of the arguments that it
/// depends on. Nothing if that gives nothing, or if a tensor on the way is too large.
std::optional<HostTensor>
evaluateTensor(Value tensor, function_ref<std::optional<HostTensor>(BlockArgument)> argument);
/// The same for a tensor that depends on no argument.
std::optional<HostTensor> evaluateIfConstant(Value tensor);

} // namespace mw::onnx
