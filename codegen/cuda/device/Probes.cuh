// Small problems on which the runtime compares a kernel for sm_90a with its `mma.sync` counterpart,
// before it trusts the first. They have the members of generated problems, and ragged sizes.
#pragma once

#include "AttentionBlock.cuh"

namespace mw {

/// Within 1 of `middle`, by a hash of the position.
template <typename T>
__device__ void fillProbe(T *elements, u32 count, u32 seed, f32 middle) {
  for (u32 index = threadInGrid(); index < count; index += gridDim.x * blockDim.x) {
    u32 hash = (index + (seed << 24)) * 0x9E3779B1;
    hash = (hash ^ hash >> 15) * 0x85EBCA6B;
    elements[index] = T(middle + f32(hash >> 24) / 128 - 1);
  }
}

/// The two kernels round their weights under different running maxima, and add in different orders.
__device__ inline void compareProbe(const f32 *expected, const f32 *actual, u32 count,
                                    u32 *mismatches) {
  for (u32 index = threadInGrid(); index < count; index += gridDim.x * blockDim.x)
    if (!(fabs(actual[index] - expected[index]) <= (1 + fabs(expected[index])) / 64))
      fetchAndIncrement(mismatches);
}

/// One causal head.
template <typename T, i32 Queries, i32 Keys, i32 D, i32 E>
struct AttentionProbe {
  using Element = T;
  using Real = f32;
  static constexpr i32 kBatch = 1, kHeads = 1, kGroups = 1, kQueries = Queries, kKeys = Keys;
  static constexpr i32 kD = D, kE = E, kFlopsPerPair = 1, kInputs = 2;
  /// Scores then have a deviation of about 1.
  static constexpr f32 kScale = 64.0f / (D + 96);
  static constexpr bool kChunked = true, kResumes = false, kNormalises = true;
  static constexpr bool kChangesScores = false, kMasks = true, kDrops = false;
  const T *queries, *keys, *values, *outputGrads;

  __device__ const T *query(Pair at, i32 column) const { return queries + at.q * D + column; }
  __device__ const T *key(Pair at, i32 column) const { return keys + at.k * D + column; }
  __device__ const T *value(Pair at, i32 column) const { return values + at.k * E + column; }
  __device__ const T *outputGrad(Pair at, i32 column) const {
    return outputGrads + at.q * E + column;
  }

  __device__ f32 score(Pair, f32 scaled, f32 &) const { return scaled; }
  __device__ f32 dropout(Pair) const { return 1; }
  __device__ bool sees(Pair at) const { return at.q + Keys - Queries >= at.k; }
  __device__ void boundQuery(Pair at, Interval *inputs) const {
    inputs[0].include(at.q + Keys - Queries);
  }
  __device__ void boundKey(Pair at, Interval *inputs) const { inputs[1].include(at.k); }
  __device__ Verdict classify(const Interval *inputs) const {
    return {inputs[0].high >= inputs[1].low, inputs[0].low >= inputs[1].high};
  }
};

/// Two groups, of which the first has a quarter of what is grouped, in reverse order. Both have the
/// same right operand.
template <typename T, i32 Rows, i32 Columns, i32 Terms, bool GroupsRows, bool LeftAlongTerms,
          bool RightAlongTerms>
struct GroupedProbe {
  using Element = T;
  using Real = f32;
  using Result = f32;
  static constexpr i32 kGroups = 2, kRows = Rows, kColumns = Columns, kTerms = Terms;
  static constexpr bool kGroupsRows = GroupsRows, kStoresPairs = true;
  static constexpr bool kLeftAlongTerms = LeftAlongTerms, kRightAlongTerms = RightAlongTerms;
  static constexpr bool kLeftChunked = true, kRightChunked = true, kWidensRight = false;
  const T *left, *right;
  f32 *results;

  static constexpr i32 kGrouped = GroupsRows ? Rows : Terms;
  struct Order {
    __device__ i64 operator[](i32 index) const { return kGrouped - 1 - index; }
  };
  struct Bounds {
    __device__ i64 operator[](i32 group) const { return kGrouped * group * group / 4; }
  };
  __device__ Order order() const { return {}; }
  __device__ Bounds bounds() const { return {}; }

  __device__ const T *leftLine(i32 row) const { return left + row * (LeftAlongTerms ? Terms : 1); }
  __device__ i64 leftTerm(i32 term) const { return term * (LeftAlongTerms ? 1 : Rows); }
  __device__ const T *rightLine(i32, i32 column) const {
    return right + column * (RightAlongTerms ? Terms : 1);
  }
  __device__ i64 rightTerm(i32 term) const { return term * (RightAlongTerms ? 1 : Columns); }
  __device__ f32 *result(i32 group, i32 row, i32 column) const {
    return results + ((GroupsRows ? 0 : group) * Rows + row) * Columns + column;
  }
  __device__ f32 finish(i32, i32, i32, f32 sum) const { return sum; }
};

} // namespace mw
