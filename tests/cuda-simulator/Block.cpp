#include "tests/cuda-simulator/Block.h"

#include "runtime/MappedMemory.h"
#include "tests/cuda-simulator/Context.h"

#include <boost/context/fiber.hpp>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace simulator {

namespace {

namespace context = boost::context;

constexpr size_t kStackBytes = 256 << 10, kMostThreads = 1024;

/// An asynchronous copy that has not arrived.
struct Copy {
  void *to;
  int size;
  /// The number of groups that the thread had committed before it.
  int group;
  std::array<char, 16> bytes;
};

struct Thread {
  enum State : uint8_t { Ready, AtWarp, AtBlock, Yielded, Done } state = Ready;
  ThreadContext place;
  context::fiber fiber, scheduler;
  std::vector<Copy> copies;
  int groups = 0;
};

struct Warp {
  LaneData lanes{};
  void (*work)(const LaneData &) = nullptr;
  int arrived = 0;
};

struct Stack {
  std::byte *bottom;
  context::stack_context allocate() const {
    return {.size = kStackBytes, .sp = bottom + kStackBytes};
  }
  void deallocate(context::stack_context &) const {}
};

/// Room for one block at a time, as on a multiprocessor.
class ThreadBlock {
public:
  ThreadBlock(std::byte *stacks, unsigned threadCount, size_t sharedMemoryBytes)
      : threads(threadCount), warps(threadCount / kWarpSize), sharedMemoryBytes(sharedMemoryBytes),
        stacks(stacks) {
    void *aligned = nullptr;
    if (::posix_memalign(&aligned, 128, sharedMemoryBytes) != 0)
      fault("out of memory");
    shared.reset(static_cast<char *>(aligned), std::free);
  }

  void start(const KernelEntry &entry, void **arguments, unsigned number) {
    std::memset(shared.get(), 0xFF, sharedMemoryBytes);
    backwards = number % 2 != 0;
    for (unsigned index = 0; Thread &thread : threads) {
      thread.state = Thread::Ready;
      thread.place = {{index}, {number}, {static_cast<unsigned>(threads.size())}, shared.get()};
      thread.fiber = context::fiber(std::allocator_arg, Stack{stacks + index++ * kStackBytes},
                                    [&, arguments](context::fiber &&scheduler) {
                                      thread.scheduler = std::move(scheduler);
                                      entry.run(arguments);
                                      thread.copies.clear();
                                      thread.state = Thread::Done;
                                      return std::move(thread.scheduler);
                                    });
    }
  }

  /// Runs until the block is done, or until none of its threads can go on before one that yielded.
  /// Gives whether it is done.
  bool run() {
    hasProgressed = false;
    wake(Thread::Yielded);
    while (true) {
      for (size_t step = 0; step < warps.size(); ++step)
        runWarp(backwards ? warps.size() - 1 - step : step);
      if (count(threads, Thread::Yielded) != 0)
        return false;
      hasProgressed = true;
      size_t waiting = count(threads, Thread::AtBlock);
      if (waiting == 0)
        return true;
      if (waiting != threads.size())
        fault("only some threads of a block reach a barrier");
      wake(Thread::AtBlock);
      backwards = !backwards;
    }
  }

  void pause(Thread::State state) const {
    Thread &own = *current;
    own.state = state;
    own.scheduler = std::move(own.scheduler).resume();
  }

  std::vector<Thread> threads;
  std::vector<Warp> warps;
  size_t sharedMemoryBytes;
  Thread *current = nullptr;
  /// Whether the last `run` did more than poll.
  bool hasProgressed = false;

private:
  static size_t count(std::span<const Thread> some, Thread::State state) {
    return std::ranges::count(some, state, &Thread::state);
  }

  void wake(Thread::State state) {
    for (Thread &thread : threads)
      if (thread.state == state)
        thread.state = Thread::Ready;
  }

  void runWarp(size_t warp) {
    std::span<Thread> lanes = std::span(threads).subspan(warp * kWarpSize, kWarpSize);
    for (bool ran = true; std::exchange(ran, false);) {
      for (int step = 0; step < kWarpSize; ++step) {
        current = &lanes[backwards ? kWarpSize - 1 - step : step];
        if (current->state != Thread::Ready)
          continue;
        current->fiber = std::move(current->fiber).resume();
        ran = true;
      }
    }
    if (warps[warp].arrived != 0 && count(lanes, Thread::Yielded) == 0)
      fault("only some lanes of a warp reach an instruction that needs all");
  }

  std::byte *stacks;
  std::shared_ptr<char> shared;
  bool backwards = false;
};

thread_local ThreadBlock *block = nullptr;

} // namespace

void fault(const char *what) {
  std::fprintf(stderr, "CUDA simulator: %s\n", what);
  std::_Exit(70);
}

void runGrid(const KernelEntry &entry, void **arguments, unsigned blocks, unsigned threads,
             size_t sharedMemoryBytes) {
  if (threads % kWarpSize != 0)
    fault("blocks must be whole warps");
  const auto mostResident = static_cast<size_t>(setting("SIMULATED_RESIDENT_BLOCKS", 3));
  thread_local std::list<mw::MappedMemory> stacks;
  auto unusedStacks = stacks.begin();
  // The resident blocks are in the order in which they run: the one that started last comes first.
  std::list<ThreadBlock> resident, idle;
  auto admit = [&](unsigned number) {
    if (idle.empty()) {
      if (unusedStacks == stacks.end())
        unusedStacks =
            stacks.emplace(stacks.end(), kMostThreads * kStackBytes, /*hugePages=*/false);
      idle.emplace_back(unusedStacks++->data(), threads, sharedMemoryBytes);
    }
    resident.splice(resident.begin(), idle, idle.begin());
    resident.front().start(entry, arguments, number);
  };

  // No block may count on its number to have run before another, so the last starts first.
  for (unsigned left = blocks; left > 0 || !resident.empty();) {
    if (left > 0 && resident.size() < mostResident)
      admit(--left);
    auto candidate = resident.begin();
    for (; candidate != resident.end(); ++candidate) {
      block = &*candidate;
      if (block->run())
        idle.splice(idle.end(), resident, candidate);
      if (block->hasProgressed)
        break;
    }
    if (candidate == resident.end())
      fault("all resident blocks wait for others");
  }
  block = nullptr;
}

const ThreadContext &place() { return block->current->place; }

void meetBlock() { block->pause(Thread::AtBlock); }

void meetWarp(void *own, void (*work)(const LaneData &)) {
  unsigned thread = block->current->place.thread.x;
  Warp &warp = block->warps[thread / kWarpSize];
  if (warp.arrived > 0 && warp.work != work)
    fault("the lanes of a warp are at different instructions");
  warp.work = work;
  warp.lanes[thread % kWarpSize] = own;
  if (++warp.arrived < kWarpSize)
    return block->pause(Thread::AtWarp);
  work(warp.lanes);
  warp.arrived = 0;
  for (Thread &lane : std::span(block->threads).subspan(thread / kWarpSize * kWarpSize, kWarpSize))
    lane.state = Thread::Ready;
}

void yieldToBlocks(bool hasProgressed) {
  block->hasProgressed |= hasProgressed;
  block->pause(Thread::Yielded);
}

void requireShared(const void *address, size_t bytes) {
  auto offset =
      static_cast<size_t>(static_cast<const char *>(address) - block->current->place.sharedMemory);
  if (offset % bytes != 0 || offset >= block->sharedMemoryBytes ||
      offset + bytes > block->sharedMemoryBytes)
    fault("an address is not of aligned bytes of shared memory");
}

/// Until the wait, the destination holds garbage.
void copyAsync(void *to, const void *from, int bytes, bool real) {
  requireShared(to, bytes);
  if (reinterpret_cast<uintptr_t>(from) % bytes != 0)
    fault("cp.async from a misaligned address");
  Thread &own = *block->current;
  std::memcpy(own.copies.emplace_back(Copy{to, bytes, own.groups, {}}).bytes.data(), from,
              real ? bytes : 0);
  std::memset(to, 0xFF, bytes);
}

void commitCopies() { ++block->current->groups; }

void waitForGroups(int pending) {
  Thread &own = *block->current;
  auto later = std::ranges::find_if(
      own.copies, [&](const Copy &copy) { return copy.group >= own.groups - pending; });
  for (const Copy &copy : std::span(own.copies.begin(), later))
    std::memcpy(copy.to, copy.bytes.data(), copy.size);
  own.copies.erase(own.copies.begin(), later);
}

} // namespace simulator
