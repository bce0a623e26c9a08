// Kernels that each show what one kind of instruction of sm_90a does. instructions.py runs them.

#include "HopperPtx.cuh"

using namespace mw;

struct alignas(1024) Storage {
  u32 words[8192];
  Mbarrier barrier;
};

/// Gives the shared memory as it is after one box has been loaded into it.
extern "C" __global__ void copyBox(const __grid_constant__ TensorMap map, i32 column, i32 row,
                                   u32 bytes, u32 *out) {
  Storage &shared = sharedStorage<Storage>();
  if (threadIdx.x == 0) {
    shared.barrier.initialise(1);
    fenceAsyncProxy();
    loadBox(shared.words, map, {column, row, 1, 0, 0}, shared.barrier);
    shared.barrier.arriveAndExpect(bytes);
  }
  __syncthreads();
  shared.barrier.wait(0);
  for (u32 word = threadIdx.x; word < bytes / 4; word += blockDim.x)
    out[word] = shared.words[word];
}

/// Gives each thread's sums of one product, whose descriptors count from the start of `image`.
template <bool InRegisters, bool TransposesLeft, bool TransposesRight>
__device__ void multiply(const u32 *image, u64 left, u64 right, float *out) {
  Storage &shared = sharedStorage<Storage>();
  for (u32 word = threadIdx.x; word < sizeof(shared.words) / 4; word += blockDim.x)
    shared.words[word] = image[word];
  fenceAsyncProxy();
  __syncthreads();
  float sums[32] = {};
  u32 fragment[4];
  for (i32 word = 0; word < 4; ++word)
    pin(fragment[word] = image[4 * threadIdx.x + word]);
  auto sum = [&](i32 n) -> float & { return sums[n]; };
  const u32 start = sharedAddress(shared.words) / 16;
  fenceProducts();
  if constexpr (InRegisters)
    multiplyAsync<false, 64, false, false, TransposesRight>(sum, fragment, right + start);
  else
    multiplyAsync<false, 64, false, TransposesLeft, TransposesRight>(sum, left + start,
                                                                     right + start);
  commitProducts();
  waitForProducts<0>();
  for (i32 n = 0; n < 32; ++n) {
    pin(sums[n]);
    out[32 * threadIdx.x + n] = sums[n];
  }
}

extern "C" __global__ void multiplyPlain(const u32 *image, u64 left, u64 right, float *out) {
  multiply<false, false, false>(image, left, right, out);
}
extern "C" __global__ void multiplyTransposed(const u32 *image, u64 left, u64 right, float *out) {
  multiply<false, true, true>(image, left, right, out);
}
extern "C" __global__ void multiplyRegisters(const u32 *image, u64 left, u64 right, float *out) {
  multiply<true, false, true>(image, left, right, out);
}

/// Says, before each of five arrivals at a barrier of two, whether a wait for each parity would
/// end.
extern "C" __global__ void countPhases(u32 *out) {
  Mbarrier &barrier = sharedStorage<Storage>().barrier;
  if (threadIdx.x != 0)
    return;
  barrier.initialise(2);
  for (u32 arrival = 0; arrival < 5; ++arrival) {
    for (u32 parity = 0; parity < 2; ++parity)
      asm volatile("{\n"
                   ".reg .pred ended;\n"
                   "mbarrier.test_wait.parity.shared::cta.b64 ended, [%1], %2;\n"
                   "selp.u32 %0, 1, 0, ended;\n"
                   "}"
                   : "=r"(out[2 * arrival + parity])
                   : "r"(barrier.address()), "r"(parity)
                   : "memory");
    barrier.arrive();
  }
}
