// What kernels ask of sm_90a beyond Ptx.cuh: mbarriers, TMA and wgmma. The simulator has no C++
// that stands in for these, and runs such kernels as PTX.
#pragma once

#include "Ptx.cuh"

namespace mw {

/// The dynamic shared memory, aligned as swizzled tiles need it.
template <typename Storage>
__device__ Storage &sharedStorage() {
  extern __shared__ __align__(1024) char alignedMemory[];
  return *reinterpret_cast<Storage *>(alignedMemory);
}

/// All threads of a warpgroup call one of these. The second waits for what others give up.
template <i32 Count>
__device__ void lowerRegistersTo() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <i32 Count>
__device__ void raiseRegistersTo() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

// Named barriers. Number 0 is that of `__syncthreads`.

__device__ inline void waitAtBarrier(u32 number, u32 threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}
__device__ inline void arriveAtBarrier(u32 number, u32 threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

/// Lets TMA and wgmma see the stores to shared memory that came before.
__device__ inline void fenceAsyncProxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// It lives in shared memory. A phase ends when all arrivals have come, and all expected bytes.
class Mbarrier {
public:
  __device__ void initialise(u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  __device__ void arriveAndExpect(u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  /// Arrives when this thread's `copyAsync`s have.
  __device__ void arriveAfterCopies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address())
                 : "memory");
  }
  /// Waits for the end of the phase of this parity. Phase -1 counts as ended.
  __device__ void wait(u32 parity) {
    asm volatile("{\n"
                 ".reg .pred ended;\n"
                 "again:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
                 "@!ended bra again;\n"
                 "}" ::"r"(address()),
                 "r"(parity)
                 : "memory");
  }

  __device__ u32 address() const { return sharedAddress(&state); }

private:
  u64 state;
};

/// A CUtensorMap of five dimensions, which the runtime encodes.
struct alignas(128) TensorMap {
  u64 words[16];
};

/// Starts to copy the box at these coordinates. Its bytes count for the barrier's present phase.
__device__ inline void loadBox(void *to, const TensorMap &map, const i32 (&at)[5],
                               Mbarrier &barrier) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.tile.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(sharedAddress(to)),
               "l"(&map), "r"(barrier.address()), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]),
               "r"(at[4])
               : "memory");
}

// All threads of a warpgroup make each of the following calls together.

/// Comes between other writes of registers and the products that use those.
__device__ inline void fenceProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commitProducts() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
/// Waits for all groups of products but the latest `Pending`.
template <i32 Pending>
__device__ void waitForProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving this register's other uses past a fence or a wait.
__device__ inline void pin(float &value) { asm volatile("" : "+f"(value)::"memory"); }
__device__ inline void pin(u32 &value) { asm volatile("" : "+r"(value)::"memory"); }

// The sums of a wgmma are its first 16, 32 or 64 operands, so the others' numbers depend on the
// shape.
// clang-format off
#define MW_SUMS_8(n) "+f"(sum(n)), "+f"(sum(n + 1)), "+f"(sum(n + 2)), "+f"(sum(n + 3)), \
                     "+f"(sum(n + 4)), "+f"(sum(n + 5)), "+f"(sum(n + 6)), "+f"(sum(n + 7))
#define MW_SUMS_OF_32 MW_SUMS_8(0), MW_SUMS_8(8)
#define MW_SUMS_OF_64 MW_SUMS_OF_32, MW_SUMS_8(16), MW_SUMS_8(24)
#define MW_SUMS_OF_128 MW_SUMS_OF_64, MW_SUMS_8(32), MW_SUMS_8(40), MW_SUMS_8(48), MW_SUMS_8(56)
#define MW_NAMES_OF_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define MW_NAMES_OF_64 MW_NAMES_OF_32 ", %16, %17, %18, %19, %20, %21, %22, %23, " \
                                      "%24, %25, %26, %27, %28, %29, %30, %31"
#define MW_NAMES_OF_128 MW_NAMES_OF_64 ", %32, %33, %34, %35, %36, %37, %38, %39, " \
                                       "%40, %41, %42, %43, %44, %45, %46, %47, " \
                                       "%48, %49, %50, %51, %52, %53, %54, %55, " \
                                       "%56, %57, %58, %59, %60, %61, %62, %63"
#define MW_WGMMA_OF(type, columns, operands, ...) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type \
               " {" MW_NAMES_OF_##columns "}, " operands ";" : MW_SUMS_OF_##columns : __VA_ARGS__)
#define MW_WGMMA(columns, operands, ...) \
  if constexpr (Columns == columns && IsBF16) \
    MW_WGMMA_OF("bf16", columns, operands, __VA_ARGS__); \
  else if constexpr (Columns == columns) \
    MW_WGMMA_OF("f16", columns, operands, __VA_ARGS__)
// clang-format on

/// Starts the product of 64 x 16 by 16 x `Columns`, both given by descriptors. `sum(n)` is the
/// thread's nth register of the result, which is replaced unless the product `Adds`.
template <bool IsBF16, i32 Columns, bool Adds, bool TransposesLeft, bool TransposesRight,
          typename Sum>
__device__ void multiplyAsync(Sum sum, u64 left, u64 right) {
#define MW_INPUTS "l"(left), "l"(right), "n"(+Adds), "n"(+TransposesLeft), "n"(+TransposesRight)
  MW_WGMMA(32, "%16, %17, %18, 1, 1, %19, %20", MW_INPUTS);
  MW_WGMMA(64, "%32, %33, %34, 1, 1, %35, %36", MW_INPUTS);
  MW_WGMMA(128, "%64, %65, %66, 1, 1, %67, %68", MW_INPUTS);
#undef MW_INPUTS
}

/// The same with the left operand in registers, as `multiplyAdd` takes it.
template <bool IsBF16, i32 Columns, bool Adds, bool, bool TransposesRight, typename Sum>
__device__ void multiplyAsync(Sum sum, const u32 (&left)[4], u64 right) {
#define MW_INPUTS                                                                                  \
  "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right), "n"(+Adds),                  \
      "n"(+TransposesRight)
  MW_WGMMA(64, "{%32, %33, %34, %35}, %36, %37, 1, 1, %38", MW_INPUTS);
  MW_WGMMA(128, "{%64, %65, %66, %67}, %68, %69, 1, 1, %70", MW_INPUTS);
#undef MW_INPUTS
  static_assert(Columns >= 64);
}

} // namespace mw
