// SplitMix64, a counter-based generator: any number of the sequence can be computed directly.
#pragma once

#include <cstdint>

namespace mw {

constexpr uint64_t kSplitMixStride = 0x9E3779B97F4A7C15;
constexpr uint64_t kSplitMixFirstFactor = 0xBF58476D1CE4E5B9;
constexpr uint64_t kSplitMixSecondFactor = 0x94D049BB133111EB;

/// Number `counter`, from 0, of the sequence that `seed` starts.
constexpr uint64_t splitMix(uint64_t seed, uint64_t counter) {
  uint64_t bits = seed + (counter + 1) * kSplitMixStride;
  bits = (bits ^ bits >> 30) * kSplitMixFirstFactor;
  bits = (bits ^ bits >> 27) * kSplitMixSecondFactor;
  return bits ^ bits >> 31;
}

} // namespace mw
