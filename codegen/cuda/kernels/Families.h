// The printers of the kernel families.
#pragma once

#include "codegen/cuda/Printer.h"

namespace mw::cuda {

void printElementwise(Printer &out, MapKernelOp op);
void printReduction(Printer &out, MapKernelOp op);
void printScatter(Printer &out, ScatterKernelOp op);
void printSort(Printer &out, SortKernelOp op);
void printMatmul(Printer &out, MatmulKernelOp op);
void printAttention(Printer &out, AttentionKernelOp op);
void printAttentionGrad(Printer &out, AttentionGradKernelOp op);

} // namespace mw::cuda
