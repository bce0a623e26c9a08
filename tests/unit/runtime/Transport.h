// Runs one collective on real devices. MESHWRIGHT_TEST_TRANSPORT says what carries it, so that one
// suite serves every communicator:
//
//   (unset)    threads of this process, or MPI under mpirun
//   loopback   the network communicator, over a network on which each send waits for its receive
//   native     NCCL or copies between GPUs, with the code of MESHWRIGHT_TEST_EXECUTABLE
//   ordered    the same, as under `--collectives ordered`
//   messages   the same, by point-to-point messages alone
#pragma once

#include "runtime/Executable.h"

namespace mw {

/// One for each device.
using Tiles = std::vector<HostTensor>;

/// What is not written is all 0xFF.
Tiles communicate(const Mesh &mesh, const Collective &collective, const Tiles &sources);

/// Whether to take the next of very many cases. The quickest communicator takes them all.
bool isSampled();

/// Whether sums go from the first member to the last.
bool sumsInOrder();

} // namespace mw
