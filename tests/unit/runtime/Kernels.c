// Hand-written kernels for the executor's tests. The first buffer is the one that is written.
#include <sched.h>
#include <stdint.h>

// A task adds one element.
int64_t accumulate(void *const *buffers, void *shared, void *local, int64_t task) {
  ((float *)buffers[0])[task] += ((const float *)buffers[1])[task];
  return 1;
}

// The two stages of a kernel that reverses 64 floats, by way of both workspaces.
int64_t stash(void *const *buffers, void *shared, void *local, int64_t task) {
  volatile float *mine = local;
  *mine = ((const float *)buffers[1])[task];
  sched_yield();
  ((float *)shared)[task] = (uintptr_t)local % 64 == 0 ? *mine : -1;
  return 0;
}

int64_t unstash(void *const *buffers, void *shared, void *local, int64_t task) {
  ((float *)buffers[0])[task] = ((const float *)shared)[63 - task];
  return 2;
}

// Returns only once another thread has written the int32_t, which starts at 0.
__attribute__((no_sanitize("thread"))) int64_t watch(void *const *buffers, void *shared,
                                                     void *local, int64_t task) {
  while (*(volatile int32_t *)buffers[0] == 0)
    sched_yield();
  return 0;
}
