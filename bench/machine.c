// The loops that bound a core's speed: of multiply-adds alone, and of loads alone.
#include <stdint.h>
#if defined(__AVX512BF16__)
#include <immintrin.h>
#endif

// Enough independent chains to hide the latency, and few enough to stay in registers.
#if defined(__AVX512F__)
enum { kLanes = 16, kChains = 24 };
#elif defined(__AVX__)
enum { kLanes = 8, kChains = 12 };
#elif defined(__aarch64__)
enum { kLanes = 4, kChains = 24 };
#else
enum { kLanes = 4, kChains = 12 };
#endif

typedef float Vector __attribute__((vector_size(4 * kLanes), aligned(4)));

// For Intel's processors, clang would otherwise split each vector in two, and spill the chains.
#define WHOLE_VECTORS __attribute__((min_vector_width(32 * kLanes)))

static volatile float half = 0.5f;
static _Thread_local volatile Vector sink;

/// Returns the number of floating-point operations.
WHOLE_VECTORS int64_t multiply_add(int64_t iterations) {
  Vector factor = (Vector){0} + half, chains[kChains];
  for (int chain = 0; chain < kChains; ++chain)
    chains[chain] = (Vector){0} + half;
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
#pragma GCC unroll 24
    for (int chain = 0; chain < kChains; ++chain)
      chains[chain] = chains[chain] * factor + factor;
  }
  for (int chain = 0; chain < kChains; ++chain)
    sink = chains[chain];
  return 2 * iterations * kChains * kLanes;
}

/// The same for dot products of pairs of bf16, or 0 if the processor has none.
WHOLE_VECTORS int64_t dot_bf16(int64_t iterations) {
#if defined(__AVX512BF16__)
  __m512bh factor = (__m512bh)_mm512_set1_ps(half);
  __m512 chains[kChains];
  for (int chain = 0; chain < kChains; ++chain)
    chains[chain] = _mm512_set1_ps(half);
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
#pragma GCC unroll 24
    for (int chain = 0; chain < kChains; ++chain)
      chains[chain] = _mm512_dpbf16_ps(chains[chain], factor, factor);
  }
  for (int chain = 0; chain < kChains; ++chain)
    sink = chains[chain];
  return 4 * iterations * kChains * kLanes;
#else
  return 0;
#endif
}

/// Reads several streams at once, which keeps more loads in flight. Returns the bytes read.
WHOLE_VECTORS int64_t read_memory(const Vector *data, int64_t bytes) {
  enum { kStreams = 8 };
  int64_t length = bytes / (int64_t)sizeof(Vector) / kStreams;
  Vector sums[kStreams] = {{0}};
  for (int64_t at = 0; at < length; ++at) {
#pragma GCC unroll 8
    for (int stream = 0; stream < kStreams; ++stream)
      sums[stream] += data[stream * length + at];
  }
  for (int stream = 0; stream < kStreams; ++stream)
    sink = sums[stream];
  return length * kStreams * (int64_t)sizeof(Vector);
}
