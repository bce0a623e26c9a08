// What a kernel's thread can ask of the simulator. Kernels include this, so it includes nothing.
#pragma once

namespace simulator {

struct Coordinates {
  unsigned x;
};

struct ThreadContext {
  Coordinates thread, block, blockSize;
  char *sharedMemory;
};

/// A kernel, as its library exports it.
struct KernelEntry {
  int parameters;
  const unsigned long *sizes;
  const bool *arePointers;
  void (*run)(void **arguments);
};

[[gnu::const]] const ThreadContext &place();
/// Ends the process, as a fault ends a CUDA context.
[[noreturn]] void fault(const char *what);

void meetBlock();
void syncWarp();
unsigned shuffle(unsigned word, int fromLane);
unsigned ballot(bool vote);
void loadMatrices(unsigned *to, const void *row, bool transposed);
void multiplyAdd(float *c, const unsigned *a, const unsigned *b, bool isBF16);
void copyAsync(void *to, const void *from, int bytes, bool real);
void commitCopies();
void waitForGroups(int pending);
/// Lets other blocks run before this thread goes on. It `hasProgressed` unless it only polls.
void yieldToBlocks(bool hasProgressed);

unsigned short narrow(float value, bool isBF16);
float widen(unsigned short bits, bool isBF16);

} // namespace simulator
