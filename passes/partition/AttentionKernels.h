// The fused kernels of an attention, on the tiles that a device has at one moment.
#pragma once

#include "passes/attention/ScoreCode.h"

namespace mw {

/// Each kernel of an attention carries the number of that attention in the function.
constexpr llvm::StringLiteral kAttentionNumberAttr = "mw.attention";
/// One on a part of a halo also carries its step in the `KeySchedule`.
constexpr llvm::StringLiteral kHaloStepAttr = "mw.halo_step";

/// Which dimension of an extra operand is `dim`, if any.
std::optional<size_t> dimOfExtra(AnyAttention op, size_t extra, ScoreDim dim);

/// Says which keys `inputs` has. An extra operand with both queries and keys comes with all keys,
/// and keeps these.
void setKeyPositions(TensorBuilder &b, AnyAttention op, AttentionInputs &inputs, Value positions);

/// Merges the keys into `state`, which is empty or as mw.attention_kernel gives it.
ValueRange attendBlockwise(TensorBuilder &b, AnyAttention op, const AttentionInputs &inputs,
                           int64_t block, ValueRange state, bool normalise);

/// The gradients of q, k and v. The first starts from `queryGrad`, unless that is null.
ValueRange differentiateBlockwise(TensorBuilder &b, AnyAttention op, const AttentionInputs &inputs,
                                  int64_t block, Value queryGrad);

} // namespace mw
