// Gathers the illustrations of an HTML page.
#pragma once

#include "compiler/report/Illustrations.h"
#include "passes/memory/MemoryPlan.h"

namespace mw {

/// `sharded` is the function as it was before partitioning.
Illustrations illustrate(const Executable &executable, func::FuncOp sharded,
                         const MemoryPlan &memory);

} // namespace mw
