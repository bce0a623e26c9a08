// The parameters of the kernels in Transfers.cuh. Both the host and the device compile this file.
// Stored executables hold those kernels, so their names, and the layouts and values here, are part
// of the executable format.
#pragma once

namespace mw {

/// A range of the elements that two tiles have in common: an `Intersection` without pointers.
struct ChunkDescriptor {
  static constexpr int kMostDimensions = 17, kMostSegments = 96;

  struct Dimension {
    long long sourceStride, targetStride, innerSize, firstSegment;
  };
  struct Segment {
    long long source, target, length;
  };

  long long first, count;
  /// The bytes of an element, and how many aligned neighbours one thread moves.
  int width, run;
  /// Outermost first.
  int rank;
  Dimension dimensions[kMostDimensions];
  Segment segments[kMostSegments];
};

/// An `Arrangement`, in words that one thread moves.
struct ArrangementDescriptor {
  static constexpr int kMostSplits = 20;

  struct Split {
    long long shardSize, members, rankStride;
    bool isZigzag;
  };

  long long outer, length, inner;
  int wordBytes, splitCount;
  Split splits[kMostSplits];
};

/// The side of a copy, if any, on which the chunk is densely packed.
enum Packed : unsigned char { Neither, Source, Target };

enum class ReducedType : int {
  Bool,
  U8,
  I8,
  I16,
  I32,
  I64,
  F16,
  BF16,
  F32,
  F64
}; // NOLINT(performance-enum-size)

} // namespace mw
