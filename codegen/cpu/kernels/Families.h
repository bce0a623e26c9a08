// The emitters of the kernel families.
#pragma once

#include "codegen/cpu/emit/Tasks.h"

namespace mw::cpu {

using Emitter = std::unique_ptr<KernelEmitter>;

Emitter createElementwiseEmitter(MapKernelOp op, const std::string &name,
                                 const CpuSubtarget &subtarget);
Emitter createReductionEmitter(MapKernelOp op, const std::string &name,
                               const CpuSubtarget &subtarget);
Emitter createScatterEmitter(ScatterKernelOp op, const std::string &name,
                             const CpuSubtarget &subtarget);
Emitter createUpdateEmitter(ScatterKernelOp op, const std::string &name,
                            const CpuSubtarget &subtarget);
Emitter createSortEmitter(SortKernelOp op, const std::string &name);
Emitter createMatmulEmitter(MatmulKernelOp op, const std::string &name,
                            const CpuSubtarget &subtarget);
Emitter createAttentionEmitter(AttentionKernelOp op, const std::string &name,
                               const CpuSubtarget &subtarget);
Emitter createAttentionGradEmitter(AttentionGradKernelOp op, const std::string &name,
                                   const CpuSubtarget &subtarget);

// These stream the large operand of a decoding step, and are null for kernels that have none.
Emitter createFewRowsMatmulEmitter(MatmulKernelOp op, const std::string &name,
                                   const CpuSubtarget &subtarget);
Emitter createFewQueriesAttentionEmitter(AttentionKernelOp op, const std::string &name,
                                         const CpuSubtarget &subtarget);

} // namespace mw::cpu
