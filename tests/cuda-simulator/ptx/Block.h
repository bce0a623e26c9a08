// The state of a block that is being interpreted: its threads, its memory and its barriers.
#pragma once

#include "tests/cuda-simulator/ptx/Barriers.h"
#include "tests/cuda-simulator/ptx/Program.h"
#include "tests/cuda-simulator/ptx/SharedMemory.h"

#include <deque>

namespace simulator::ptx {

constexpr unsigned kLanes = 32, kWarpgroupLanes = 4 * kLanes;

class Block;

struct Register {
  uint64_t bits;
  /// The group of the wgmma that produces this value, if one does.
  uint32_t wgmmaGroup = 0;
  /// How many `wgmma.fence` had been passed when another instruction wrote it, plus 1.
  uint32_t writtenAt = 0;
};

/// The counts go on from one block to the next, so registers need not be cleared.
struct Warpgroup {
  uint32_t fences = 1, committed = 0, completed = 0;
  bool hasFenced = false;
  /// Of each thread.
  unsigned registers = 0;
  /// The threads that wait at an instruction of the whole warpgroup.
  unsigned arrived = 0;
};

struct Warp {
  WarpClock clock;
  /// A bit for each lane that waits at an instruction of several, and for each that has exited.
  uint32_t arrived = 0, exited = 0;
};

/// A thread's asynchronous copies of one kind. Each is carried out only when it is waited for.
class CopyGroups {
public:
  void add(std::function<void()> finish) { pending.emplace_back(committed, std::move(finish)); }
  void commit() { ++committed; }
  uint64_t started() const { return finished + pending.size(); }

  /// Finishes all groups but the latest few.
  void wait(uint64_t latest) {
    while (!pending.empty() && pending.front().first + latest < committed)
      finishFirst(finished + 1);
  }
  void waitForAll() { finishFirst(started()); }
  void finishFirst(uint64_t count) {
    for (; finished < count; ++finished, pending.pop_front())
      pending.front().second();
  }

private:
  /// Each with the number of its group.
  std::deque<std::pair<uint64_t, std::function<void()>>> pending;
  uint64_t committed = 0, finished = 0;
};

/// One thread.
struct Lane {
  enum class State : uint8_t { Ready, Meeting, AtBarrier, Polling, Exited };

  uint64_t get(Slot slot) const {
    if (registers[slot].wgmmaGroup > warpgroup->completed)
      throw Fault("an accumulator is read before the wgmma.wait_group for it");
    return registers[slot].bits;
  }
  bool test(Slot slot) const { return (get(slot) & 1) != 0; }
  void set(Slot slot, uint64_t bits) { registers[slot] = {bits, 0, warpgroup->fences}; }
  unsigned inWarp() const { return index % kLanes; }

  /// These take generic addresses, which must be aligned to the number of bytes.
  const std::byte *read(uint64_t address, size_t count);
  void write(uint64_t address, std::span<const std::byte> data);
  std::byte *update(uint64_t address, size_t count);

  Block *block;
  Warp *warp;
  Warpgroup *warpgroup;
  unsigned index;

  std::vector<Register> registers;
  std::vector<std::byte> local;
  State state = State::Ready;
  /// The instruction that it has run last, and the one that it will run next.
  size_t last = 0, next = 0;
  /// What ends each call that is in progress.
  std::vector<Action> returns;
  bool carry = false;
  CopyGroups copies, bulkCopies;
};

class Block {
public:
  Block(const Program &program, const Launch &launch);
  Block(const Block &) = delete;
  Block &operator=(const Block &) = delete;

  /// Each warp runs as far ahead as it can. Throws a Fault that says where it happened.
  void run(uint64_t number);

  std::span<Lane> warpOf(const Lane &lane) {
    return std::span(lanes).subspan(lane.index - lane.inWarp(), kLanes);
  }
  void exit(Lane &lane);
  /// Faults unless these bytes are within one allocation.
  std::byte *global(uint64_t address, size_t count);

  const Program &program;
  const Launch &launch;
  std::vector<Lane> lanes;
  SharedMemory shared;
  std::array<NamedBarrier, 16> barriers;
  Mbarriers mbarriers;
  unsigned running = 0, freeRegisters = 0;
  /// Counts all that could end a wait. If a round of the warps adds nothing, they are deadlocked.
  uint64_t events = 0;

private:
  void start(uint64_t number);
  void runWarp(std::span<Lane> warp, bool backwards);
  std::string placeOf(const Lane &lane) const;
  [[noreturn]] void reportDeadlock() const;

  std::vector<Warp> warps;
  std::vector<Warpgroup> warpgroups;
  /// The allocations that have been accessed, by their device addresses.
  std::vector<std::pair<uint64_t, std::span<std::byte>>> allocations;
};

bool isSpecialRegister(const std::string &name);

} // namespace simulator::ptx
