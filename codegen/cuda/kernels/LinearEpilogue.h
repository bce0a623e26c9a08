// Recognises the epilogues that cuBLAS can do as it stores a product.
#pragma once

#include "ir/Ops.h"

namespace mw::cuda {

/// The tensors that the epilogue adds to each sum, if it does nothing else but round. They hold the
/// result's type. cuBLAS rounds once, at the end, so an earlier rounding is allowed only if the
/// result is as narrow.
std::optional<SmallVector<LoadOp>> matchAddedTerms(MatmulKernelOp op);

/// Whether the epilogue begins by rounding each sum to the operands' type.
bool roundsFirst(MatmulKernelOp op);

} // namespace mw::cuda
