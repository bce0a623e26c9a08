// The memory that a GPU needs beside the arena and the arguments. It is part of the predicted peak.
#pragma once

#include "runtime/Executable.h"

namespace mw::cuda {

constexpr int64_t kStagingAlignment = 256;

struct Reserve {
  static constexpr int64_t kCounterBytes = 256;

  /// The staging buffer, in which one collective or group at a time arranges its data, and cuBLAS's
  /// workspace.
  int64_t stagingBytes = 0, blasBytes = 0;
  /// An allowance for what NCCL allocates by itself.
  int64_t ncclBytes = 0;

  static Reserve of(const Executable &executable);
  int64_t total() const { return stagingBytes + blasBytes + ncclBytes + kCounterBytes; }
};

/// Whether a transfer goes in rounds of messages, which may be packed in the staging buffer.
bool stagesMessages(const Transfer &transfer);

/// The part of the staging buffer that a round may use.
int64_t messageStagingBytes(const Executable &executable);

} // namespace mw::cuda
