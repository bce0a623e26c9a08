// The emitters of the kernel families.
#pragma once

#include "codegen/cpu/emit/Tasks.h"

namespace mw::cpu {

using Emitter = std::unique_ptr<KernelEmitter>;

Emitter createElementwiseEmitter(MapKernelOp op, const std::string &name, const Machine &machine);
Emitter createReductionEmitter(MapKernelOp op, const std::string &name, const Machine &machine);
Emitter createScatterEmitter(ScatterKernelOp op, const std::string &name, const Machine &machine);
Emitter createUpdateEmitter(ScatterKernelOp op, const std::string &name, const Machine &machine);
Emitter createSortEmitter(SortKernelOp op, const std::string &name);
Emitter createMatmulEmitter(MatmulKernelOp op, const std::string &name, const Machine &machine);
Emitter createAttentionEmitter(AttentionKernelOp op, const std::string &name,
                               const Machine &machine);
Emitter createAttentionGradEmitter(AttentionGradKernelOp op, const std::string &name,
                                   const Machine &machine);

// These stream the large operand of a decoding step, and are null for kernels that have none.
Emitter createFewRowsMatmulEmitter(MatmulKernelOp op, const std::string &name,
                                   const Machine &machine);
Emitter createFewQueriesAttentionEmitter(AttentionKernelOp op, const std::string &name,
                                         const Machine &machine);

} // namespace mw::cpu
