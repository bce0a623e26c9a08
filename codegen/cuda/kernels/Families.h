// The printers of the kernel families.
#pragma once

#include "codegen/cuda/kernels/AttentionProblem.h"
#include "codegen/cuda/kernels/Probe.h"

namespace mw::cuda {

void printElementwise(Printer &out, MapKernelOp op);
void printReduction(Printer &out, MapKernelOp op);
void printScatter(Printer &out, ScatterKernelOp op);
void printSort(Printer &out, SortKernelOp op);
void printMatmul(Printer &out, MatmulKernelOp op);
void printGroupedMatmul(Printer &out, MatmulKernelOp op);
/// Whether a matmul is bound by reading its weights, as in decoding, and has a kernel of our own.
bool hasFewRows(MatmulKernelOp op);
void printFewRowsMatmul(Printer &out, MatmulKernelOp op);
/// Whether a kernel is one stage of `openThreads`, with no workspace.
bool canShareLaunch(KernelOpInterface op);
void printGroup(Printer &out, KernelGroupOp op);

// These print the stages for sm_90a and give their probe, or nothing if the portable stages suit
// better.

std::optional<ProbePrinter> printHopperAttention(Printer &out, const AttentionProblem &problem);
std::optional<ProbePrinter> printHopperGroupedMatmul(Printer &out, MatmulKernelOp op);

} // namespace mw::cuda
