// The memory that a GPU needs beside the arena and the arguments. It is part of the predicted peak.
#pragma once

#include "runtime/Executable.h"

namespace mw::cuda {

struct Reserve {
  static constexpr int64_t kCounterBytes = 256;

  /// Where a round of a collective packs its messages, and cuBLAS's workspace.
  int64_t stagingBytes = 0, blasBytes = 0;

  static Reserve of(const Executable &executable);
  int64_t total() const { return stagingBytes + blasBytes + kCounterBytes; }
  /// What one round takes of each message of a group. A device sends to all, and hears from all.
  int64_t pieceBytes(int64_t members) const { return stagingBytes / (2 * members) / 16 * 16; }
};

} // namespace mw::cuda
