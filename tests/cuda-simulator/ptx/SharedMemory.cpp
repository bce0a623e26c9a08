#include "tests/cuda-simulator/ptx/SharedMemory.h"

#include "tests/cuda-simulator/ptx/Syntax.h"

#include <cstring>

namespace simulator::ptx {

static size_t readerSlot(Epoch read) {
  if (read.time == kInFlight.time)
    return 7;
  return read.agent < kFirstTensorCoreAgent ? read.agent % 4 : 4 + read.agent % 3;
}

[[noreturn]] static void reportRace(const std::string &access, uint32_t address, Epoch earlier,
                                    const std::string &earlierAccess) {
  std::string lead = access + " of shared memory at " + std::to_string(address) + " races with ";
  if (earlier.time == kInFlight.time || earlier.agent >= kFirstMbarrierAgent)
    throw Fault(lead + "an asynchronous copy that has not been waited for");
  if (earlier.agent >= kFirstTensorCoreAgent)
    throw Fault(lead + "a wgmma that has not been waited for");
  throw Fault(lead + earlierAccess + " by warp " + std::to_string(earlier.agent) +
              ": a barrier is missing");
}

void SharedMemory::reset(size_t endAddress) {
  bytes.assign(endAddress, std::byte{0xFF});
  history.assign(endAddress / 2, {});
}

/// A single byte has no history, since its neighbour may be another warp's.
std::span<SharedMemory::History> SharedMemory::historyOf(uint32_t address, size_t count) {
  if (address < kFirstSharedAddress || address + count > bytes.size() ||
      address % std::min<size_t>(count, 16) != 0)
    throw Fault("address " + std::to_string(address) + " is not of " + std::to_string(count) +
                " aligned bytes of shared memory");
  return std::span(history).subspan(address / 2, count / 2);
}

std::byte *SharedMemory::read(uint32_t address, size_t count, const WarpClock &warp) {
  for (History &past : historyOf(address, count)) {
    if (!warp.includes(past.write))
      reportRace("a read", address, past.write, "a write");
    past.reads[readerSlot(warp.now())] = warp.now();
  }
  return &bytes[address];
}

void SharedMemory::write(uint32_t address, std::span<const std::byte> data, const WarpClock &warp) {
  std::span<History> touched = historyOf(address, data.size());
  // Compilers let several warps store the same value in one place.
  bool changes = std::memcmp(&bytes[address], data.data(), data.size()) != 0;
  for (History &past : touched) {
    if (!warp.includes(past.write) && (changes || !past.needsFence))
      reportRace("a write", address, past.write, "a write");
    for (Epoch read : past.reads)
      if (changes && !warp.includes(read))
        reportRace("a write", address, read, "a read");
    past = {.write = warp.now(), .needsFence = true};
  }
  std::ranges::copy(data, &bytes[address]);
}

const std::byte *SharedMemory::readAsync(uint32_t address, size_t count, const Clock &issuer,
                                         Epoch end) {
  for (History &past : historyOf(address, count)) {
    if (!issuer.includes(past.write))
      reportRace("an asynchronous read", address, past.write, "a write");
    if (past.needsFence && issuer.fenced[past.write.agent] < past.write.time)
      throw Fault("the async proxy reads what warp " + std::to_string(past.write.agent) +
                  " stored at " + std::to_string(address) + ": a fence.proxy.async is missing");
    past.reads[readerSlot(end)] = end;
  }
  return &bytes[address];
}

const std::byte *SharedMemory::finishRead(uint32_t address, size_t count, Epoch end) {
  for (History &past : historyOf(address, count))
    past.reads[readerSlot(kInFlight)] = end;
  return &bytes[address];
}

void SharedMemory::startCopy(uint32_t address, size_t count, const Clock &issuer) {
  for (History &past : historyOf(address, count)) {
    if (!issuer.includes(past.write))
      reportRace("an asynchronous write", address, past.write, "a write");
    for (Epoch read : past.reads)
      if (!issuer.includes(read))
        reportRace("an asynchronous write", address, read, "a read");
    past = {.write = kInFlight};
  }
}

void SharedMemory::finishCopy(uint32_t address, std::span<const std::byte> data, Epoch end) {
  for (History &past : historyOf(address, data.size()))
    past.write = end;
  std::ranges::copy(data, &bytes[address]);
}

} // namespace simulator::ptx
