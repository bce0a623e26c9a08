// What the kernels of Transfers.cuh are told. The host and the device both compile this file, and
// executables hold those kernels, so its layout is part of their format.
#pragma once

namespace mw {

/// Some of the elements that two tiles have in common: `Intersection`, without pointers.
struct Piece {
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

/// The sides of a move on which the piece's elements simply follow each other.
enum Packed : unsigned char { Neither, Source, Target };

} // namespace mw
