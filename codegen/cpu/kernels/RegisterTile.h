// The innermost loop of matmul and attention: a block of sums that stays in registers.
#pragma once

#include "codegen/cpu/kernels/Packing.h"

namespace mw::cpu {

/// A prefetch of some cache lines from each of as many rows as a tile has. The tile issues them a
/// few at a time while it computes, because a burst would stall it.
struct Prefetch {
  Pointer start;
  int64_t rowStride, lines;
  int64_t bytesBetweenLines = kCacheLine;
};

struct RegisterTile {
  int64_t rows = 1, vectors = 1, lanes = 1;
  /// Whether the loop is unrolled and looks ahead, which takes some milliseconds more to compile.
  bool tuned = false;
  /// Whether both operands hold pairs of bf16 along the depth (Elements.h).
  bool takesPairs = false;

  /// The best tile for a product with this many rows and columns, in a kernel of so many flops.
  static RegisterTile choose(const CpuSubtarget &subtarget, Type element, int64_t rows,
                             int64_t columns, int64_t flops);
  /// Likewise, but with an even number of vectors, which suits a few columns that are a power of 2.
  static RegisterTile chooseEven(const CpuSubtarget &subtarget, Type element, int64_t rows,
                                 int64_t columns, int64_t flops);

  int64_t columns() const { return vectors * lanes; }

  /// The operand whose elements are broadcast: `rows` by the depth, with any strides.
  struct Scalars {
    Pointer data;
    int64_t rowStride, depthStride;
  };

  struct Product {
    Scalars scalars;
    Panel panel; ///< The depth by `columns()`.
    Expr depth;
    Panel sums; ///< `rows` by `columns()`.
    /// Whether the product is added to what the sums held, or replaces it.
    Expr adds = false;
    SmallVector<Prefetch> prefetches;
    /// Whether the depth, though it is not known, is no more than a tile of attention.
    bool isShallow = false;
  };

  void multiply(const Product &product) const;
};

} // namespace mw::cpu
