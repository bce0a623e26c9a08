// The memory that a GPU needs beside the arena and the arguments. It is part of the predicted peak.
#pragma once

#include "runtime/Executable.h"

namespace mw::cuda {

struct Reserve {
  static constexpr int64_t kCounterBytes = 256;

  /// The staging buffer in which a round of a collective packs its messages, and cuBLAS's
  /// workspace.
  int64_t stagingBytes = 0, blasBytes = 0;

  static Reserve of(const Executable &executable);
  int64_t total() const { return stagingBytes + blasBytes + kCounterBytes; }
  /// The bytes of each message that one round moves. A device sends to, and receives from, all
  /// members.
  int64_t chunkBytes(int64_t members) const { return stagingBytes / (2 * members) / 16 * 16; }
};

} // namespace mw::cuda
