// Counts the launches of an execution without running it.
#pragma once

#include "runtime/Executable.h"

namespace mw {

/// The launches of the busiest device: each stage of a kernel, each copy, and for a transfer 1 on a
/// CPU, and on a GPU its kernels and its launches of NCCL. A while loop's body counts once, and of
/// a branch's two bodies the longer.
int64_t countLaunches(const Executable &executable);

} // namespace mw
