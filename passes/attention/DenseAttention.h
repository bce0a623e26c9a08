// Attention as plain tensor ops, by way of a tensor of all scores.
#pragma once

#include "passes/attention/ScoreCode.h"

namespace mw {

/// The result, and its two statistics.
SmallVector<Value> attendAtOnce(TensorBuilder &b, AnyAttention op, const AttentionInputs &inputs);

/// The gradients of q, k and v, by the formulas of mw.attention_grad_kernel.
SmallVector<Value> differentiateAtOnce(TensorBuilder &b, AnyAttention op,
                                       const AttentionInputs &inputs);

/// `values` over `sums`, which lack their last dimension. A sum of 0 counts as 1.
Value divideRows(TensorBuilder &b, Value values, Value sums);

/// exp(score - max), which is 0 where both are -inf.
Value weightOf(TensorBuilder &b, Value score, Value max);

} // namespace mw
