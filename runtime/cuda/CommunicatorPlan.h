// The NCCL communicators that an executable needs, and the GPU memory that NCCL takes for each.
#pragma once

#include "runtime/Executable.h"

namespace mw::cuda {

/// NCCL's buffers grow with its channels, so every communicator is limited to so many.
constexpr int kMostNcclChannels = 32;

struct CommunicatorPlan {
  /// United, so there is one communicator for each set of axes.
  std::vector<Axis> axes;
  /// An estimate from above, for hosts of up to 8 GPUs and NCCL's default sizes of buffers.
  int64_t bytes;
};

/// In the same order for every device.
std::vector<CommunicatorPlan> planCommunicators(const Executable &executable);

} // namespace mw::cuda
