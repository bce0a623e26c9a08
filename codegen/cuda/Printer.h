// Prints kernel ops as plain CUDA C++: correct and readable, with no attempt at speed.
#pragma once

#include "codegen/Target.h"

namespace mw::cuda {

/// A source with an `extern "C" __global__` function for each map or attention kernel, whose
/// parameters are the op's buffers. It includes the `deviceHeaders()`. Throws a RunError for any
/// other kernel.
std::string printKernels(ArrayRef<NamedKernel> kernels);

/// A launch needs at least this many threads along x: one for each query, or for each point of a
/// map that is not reduced.
int64_t threadCount(KernelOpInterface kernel);

} // namespace mw::cuda
