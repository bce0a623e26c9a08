#include "tests/cuda-simulator/Block.h"

#include "runtime/MappedMemory.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace simulator {

namespace {

namespace context = boost::context;

constexpr size_t kStackBytes = 256 << 10, kMostThreads = 1024;

struct Thread {
  enum State : uint8_t { Ready, AtWarp, AtBlock, Done } state = Ready;
  ThreadContext place;
  context::fiber fiber, scheduler;
  /// Where each copy in flight goes, and what it carries.
  std::vector<std::pair<void *, std::array<char, 16>>> copies;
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

struct ThreadBlock {
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  size_t sharedMemoryBytes;
  Thread *current = nullptr;

  void pause(Thread::State state) {
    Thread &own = *current;
    own.state = state;
    own.scheduler = std::move(own.scheduler).resume();
  }

  void runWarp(size_t warp, bool backwards) {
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
    if (warps[warp].arrived != 0)
      fault("only some lanes of a warp reach an instruction that needs all");
  }

  void run(bool backwards) {
    for (size_t waiting = 1; waiting > 0;) {
      for (size_t step = 0; step < warps.size(); ++step)
        runWarp(backwards ? warps.size() - 1 - step : step, backwards);
      waiting = std::ranges::count(threads, Thread::AtBlock, &Thread::state);
      if (waiting != 0 && waiting != threads.size())
        fault("only some threads of a block reach a barrier");
      for (Thread &thread : threads)
        thread.state = Thread::Ready;
      backwards = !backwards;
    }
  }
};

thread_local ThreadBlock *block = nullptr;

} // namespace

void fault(const char *what) {
  std::fprintf(stderr, "CUDA simulator: %s\n", what);
  std::_Exit(70);
}

void runGrid(const KernelEntry &entry, void **arguments, unsigned blocks, unsigned threads,
             size_t sharedMemoryBytes) {
  thread_local const mw::MappedMemory stacks(kMostThreads * kStackBytes, /*hugePages=*/false);
  if (threads % kWarpSize != 0)
    fault("blocks must be whole warps");
  ThreadBlock own{std::vector<Thread>(threads), std::vector<Warp>(threads / kWarpSize),
                  sharedMemoryBytes};
  block = &own;
  void *aligned = nullptr;
  if (::posix_memalign(&aligned, 128, sharedMemoryBytes) != 0)
    fault("out of memory");
  std::shared_ptr<char> shared(static_cast<char *>(aligned), std::free);

  // No block may count on another's having run, so the last goes first.
  for (unsigned number = blocks; number-- > 0;) {
    std::memset(shared.get(), 0xFF, sharedMemoryBytes);
    for (unsigned index = 0; Thread &thread : own.threads) {
      thread.place = {{index}, {number}, {threads}, shared.get()};
      thread.fiber =
          context::fiber(std::allocator_arg, Stack{stacks.data() + index++ * kStackBytes},
                         [&](context::fiber &&scheduler) {
                           thread.scheduler = std::move(scheduler);
                           entry.run(arguments);
                           thread.copies.clear();
                           thread.state = Thread::Done;
                           return std::move(thread.scheduler);
                         });
    }
    own.run(number % 2 != 0);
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

void requireSharedChunk(const void *address) {
  auto offset =
      static_cast<size_t>(static_cast<const char *>(address) - block->current->place.sharedMemory);
  if (offset % 16 != 0 || offset >= block->sharedMemoryBytes ||
      offset + 16 > block->sharedMemoryBytes)
    fault("an address is not of 16 aligned bytes of shared memory");
}

/// Until the wait, the destination holds garbage.
void copyAsync(void *to, const void *from, bool real) {
  requireSharedChunk(to);
  if (reinterpret_cast<uintptr_t>(from) % 16 != 0)
    fault("cp.async from a misaligned address");
  auto &[place, bytes] = block->current->copies.emplace_back(to, std::array<char, 16>{});
  std::memcpy(bytes.data(), from, real ? bytes.size() : 0);
  std::memset(place, 0xFF, bytes.size());
}

void waitForCopies() {
  for (const auto &[place, bytes] : block->current->copies)
    std::memcpy(place, bytes.data(), bytes.size());
  block->current->copies.clear();
}

} // namespace simulator
