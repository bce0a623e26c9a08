// What a kernel asks of a machine.
#pragma once

#include "ir/Ops.h"
#include "machine/Machine.h"

namespace mw {

/// Whether `op` is a kernel that a collective can hide behind.
inline bool isLong(Operation *op) {
  return isa<MatmulKernelOp, AttentionKernelOp, AttentionGradKernelOp>(op);
}

/// The bytes that a kernel reads and writes, if each passes through memory once.
double bytesTouched(KernelOpInterface op);

/// The caller counts the flops, as they depend on the tiles that a back end skips.
Work workOf(KernelOpInterface op, double flops);

} // namespace mw
