// A block's shared memory, which knows the last accesses to each two bytes. An access that no
// barrier, wait or fence orders after those is a Fault, whatever values it would have seen.
#pragma once

#include "tests/cuda-simulator/ptx/Clock.h"

#include <span>
#include <vector>

namespace simulator::ptx {

/// The first KiB is the system's, as on sm_80 and later.
constexpr uint32_t kFirstSharedAddress = 1024;

/// Swaps the 16-byte chunks within rows of `width` bytes, as TMA and wgmma do. 16 is no swizzle.
constexpr uint32_t swizzled(uint32_t address, uint32_t width) {
  return address ^ (address >> 3 & (width - 16));
}

class SharedMemory {
public:
  /// New memory holds 0xFF, which is NaN.
  void reset(size_t endAddress);

  void write(uint32_t address, std::span<const std::byte> data, const WarpClock &warp);
  /// For a load, or for an atomic update. Those do not race with each other.
  std::byte *read(uint32_t address, size_t count, const WarpClock &warp);

  /// A read through the async proxy, which lasts until `end`.
  const std::byte *readAsync(uint32_t address, size_t count, const Clock &issuer, Epoch end);
  /// Ends a read that was `kInFlight`, and gives the bytes.
  const std::byte *finishRead(uint32_t address, size_t count, Epoch end);

  /// Between these two, nothing may touch the bytes.
  void startCopy(uint32_t address, size_t count, const Clock &issuer);
  void finishCopy(uint32_t address, std::span<const std::byte> data, Epoch end);

private:
  struct History {
    Epoch write;
    /// Whether the write was a store, which the async proxy sees only after a proxy fence.
    bool needsFence = false;
    /// Agents share these, so some races between three or more go unseen.
    std::array<Epoch, 8> reads;
  };

  std::span<History> historyOf(uint32_t address, size_t count);

  std::vector<std::byte> bytes;
  std::vector<History> history;
};

} // namespace simulator::ptx
