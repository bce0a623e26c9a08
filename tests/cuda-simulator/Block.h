// Runs a kernel's blocks, with a fiber for each thread.
#pragma once

#include "Thread.h"

#include <array>
#include <cstddef>

namespace simulator {

constexpr int kWarpSize = 32;

/// Each warp runs as far ahead as its barriers let it, so that a missing one shows. Where blocks
/// synchronise with each other, SIMULATED_RESIDENT_BLOCKS (3) run at once, and the one that started
/// last runs as far ahead as it can.
void runGrid(const KernelEntry &entry, void **arguments, unsigned blocks, unsigned threads,
             size_t sharedMemoryBytes);

using LaneData = std::array<void *, kWarpSize>;
/// Returns when all lanes have come with their `own` data, and the last has done `work` for all.
void meetWarp(void *own, void (*work)(const LaneData &));

/// Faults unless these bytes are in the block's shared memory, and aligned to their number.
void requireShared(const void *address, size_t bytes);

} // namespace simulator
