// The stages of a merge sort that keeps the k smallest keys of each row: see codegen/SortRuns.h.
#pragma once

#include "Packs.cuh"

namespace mw {

template <typename Word>
struct alignas(2 * sizeof(Word)) SortEntry {
  Word key, position;

  /// Comes after every real entry.
  __device__ static SortEntry padding() {
    constexpr Word kLargest = Word(~0ULL >> (65 - 8 * sizeof(Word)));
    return {kLargest, kLargest};
  }
  __device__ bool operator<(const SortEntry &other) const {
    return key < other.key || (key == other.key && position < other.position);
  }
  __device__ void storeAt(SortEntry *workspace) const { *workspace = *this; }
  __device__ void storeAt(i64 *result) const { *result = position; }
};

template <i64 Rows, i64 Span, i64 RunLength, i64 EntriesPerRow>
struct SortRuns {
  static constexpr i64 kRows = Rows, kSpan = Span, kRunLength = RunLength,
                       kEntriesPerRow = EntriesPerRow,
                       kRunsPerRow = (EntriesPerRow - 1) / RunLength + 1;

  /// Where a run starts in its row. Runs past the last are empty.
  __device__ static i64 startOf(i64 run) {
    return run * RunLength < EntriesPerRow ? run * RunLength : EntriesPerRow;
  }
};

template <typename Entry>
__device__ void compareAndSwap(Entry &low, Entry &high) {
  const Entry x = low, y = high;
  if (y < x) {
    low = y;
    high = x;
  }
}

/// A bitonic network that leaves the `Kept` smallest entries of each chunk at its start, in order.
/// Once runs are that long, each merge goes on with only the smaller half. Sizes are powers of 2.
template <i32 Count, i32 Chunk, i32 Kept, typename Entry>
__device__ void bitonicTopK(Entry *entries) {
#pragma unroll
  for (i32 half = 1; half < Chunk; half *= 2) {
    const i32 merges = Count / (2 * half), length = half < Kept ? half : Kept;
    for (i32 pair = threadIdx.x; pair < merges * length; pair += blockDim.x) {
      Entry *left = entries + pair / length * 2 * half;
      compareAndSwap(left[pair % length], left[half + length - 1 - pair % length]);
    }
    __syncthreads();
    const i32 pairs = half < Kept ? half : Kept / 2;
    for (i32 stride = length / 2; stride > 0; stride /= 2) {
      for (i32 pair = threadIdx.x; pair < merges * pairs; pair += blockDim.x) {
        const i32 within = pair % pairs, below = within & (stride - 1);
        Entry *low = entries + pair / pairs * 2 * half + 2 * within - below;
        compareAndSwap(low[0], low[stride]);
      }
      __syncthreads();
    }
  }
}

__device__ constexpr i32 nextPowerOfTwo(i64 x) {
  return x <= 1 ? 1 : 2 * nextPowerOfTwo((x + 1) / 2);
}

/// A block makes runs of the `Count / Runs::kSpan` chunks that it loads into shared memory.
template <typename Entry, typename Runs, i64 N, i32 Count, typename Key, typename Output>
__device__ void sortChunks(const Key *keys, Output *output) {
  using Word = decltype(Entry::key);
  Entry *entries = reinterpret_cast<Entry *>(sharedMemory());
  const i64 firstChunk = i64(blockIdx.x) * (Count / Runs::kSpan);
  for (i32 index = threadIdx.x; index < Count; index += blockDim.x) {
    const i64 chunk = firstChunk + index / Runs::kSpan, row = chunk / Runs::kRunsPerRow;
    const i64 position = chunk % Runs::kRunsPerRow * Runs::kSpan + index % Runs::kSpan;
    entries[index] = row < Runs::kRows && position < N
                         ? Entry{keys[row * N + position], Word(position)}
                         : Entry::padding();
  }
  __syncthreads();
  bitonicTopK<Count, Runs::kSpan, nextPowerOfTwo(Runs::kRunLength)>(entries);
  for (i32 index = threadIdx.x; index < Count; index += blockDim.x) {
    const i64 chunk = firstChunk + index / Runs::kSpan, row = chunk / Runs::kRunsPerRow;
    const i64 run = chunk % Runs::kRunsPerRow, place = Runs::startOf(run) + index % Runs::kSpan;
    if (row < Runs::kRows && place < Runs::startOf(run + 1))
      entries[index].storeAt(output + row * Runs::kEntriesPerRow + place);
  }
}

/// A thread writes `Segment` entries of a merged run. A binary search finds where they come from.
template <typename From, typename To, i32 Segment, typename Entry, typename Output>
__device__ void mergeRuns(i64 thread, const Entry *input, Output *output) {
  constexpr i64 kSegments = (To::kRunLength - 1) / Segment + 1;
  const i64 first = thread % kSegments * Segment, run = thread / kSegments % To::kRunsPerRow,
            row = thread / kSegments / To::kRunsPerRow;
  const i64 length = To::startOf(run + 1) - To::startOf(run);
  if (first >= length)
    return;
  const i64 begin = From::startOf(2 * run), middle = From::startOf(2 * run + 1);
  const i64 leftLength = middle - begin, rightLength = From::startOf(2 * run + 2) - middle;
  const Entry *left = input + row * From::kEntriesPerRow + begin, *right = left + leftLength;

  i64 i = first > rightLength ? first - rightLength : 0;
  for (i64 high = first < leftLength ? first : leftLength; i < high;) {
    const i64 guess = (i + high) / 2;
    if (left[guess] < right[first - guess - 1])
      i = guess + 1;
    else
      high = guess;
  }
  output += row * To::kEntriesPerRow + To::startOf(run);
  for (i64 rank = first; rank < first + Segment && rank < length; ++rank) {
    const i64 j = rank - i;
    const bool takesLeft = j >= rightLength || (i < leftLength && left[i] < right[j]);
    (takesLeft ? left[i++] : right[j]).storeAt(output + rank);
  }
}

} // namespace mw
