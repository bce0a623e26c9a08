// The ops that take more than a line of StableHLO. Each is written in the file of its name.
#pragma once

#include "codegen/xla/Writer.h"
#include "sharding/Collective.h"

namespace mw::xla {

/// What stands for a value of the device's program.
using Lookup = function_ref<Tensor(Value)>;

/// An op of `arith` or `math`, on tensors or on scalars. Null if StableHLO lacks it.
Tensor writeElementwise(Writer &w, Operation *op, const Tensors &operands);

// Indexing.cpp. The letters are as for `mw.gather` and `mw.scatter`.
Tensor writeGather(Writer &w, StringRef spec, const Tensor &table, const Tensor &indices);
/// Combines the updates into `table`, or without `how` puts them there. It drops those whose
/// indices are out of range.
Tensor writeScatter(Writer &w, StringRef spec, std::optional<Combiner> how, const Tensor &table,
                    const Tensor &updates, const Tensor &indices);
/// The keys in rising order along their last dimension, and their i32 positions.
Tensors writeSort(Writer &w, const Tensor &keys);

Tensor writeGroupedMatmul(Writer &w, GroupedMatmulOp op, Lookup lookUp);

// Collectives.cpp
Tensor writeCollective(Writer &w, const Mesh &mesh, const Collective &collective,
                       const Tensor &tile);
/// `pairs` holds each sender and then its receiver. A device that no other sends to gets zeros.
Tensor writePermute(Writer &w, const Tensor &tile, Dims pairs);

Tensor writeExchange(Writer &w, const Mesh &mesh, const Collective &collective, const Tensor &tile);

// Attention.cpp. `platform` is "cpu", "cuda" or "tpu".
Tensors writeAttention(Writer &w, AttentionKernelOp op, Lookup lookUp, StringRef platform);
Tensors writeAttention(Writer &w, AttentionGradKernelOp op, Lookup lookUp, StringRef platform);

} // namespace mw::xla
