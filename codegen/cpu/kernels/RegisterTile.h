// The innermost loop of matmul and attention: a block of sums that stays in registers.
#pragma once

#include "codegen/cpu/kernels/Packing.h"

namespace mw::cpu {

struct RegisterTile {
  int64_t rows = 1, vectors = 1, lanes = 1;

  /// The best tile for a product with this many rows and columns.
  static RegisterTile choose(const Machine &machine, Type element, int64_t rows, int64_t columns);

  int64_t columns() const { return vectors * lanes; }

  /// The operand whose elements are broadcast: `rows` by the depth, with any strides.
  struct Scalars {
    Pointer data;
    int64_t rowStride, depthStride;
  };

  // `panel` is the depth by `columns()`, and `sums` is `rows` by `columns()`. Both are dense.

  /// sums = scalars panel.
  void multiply(Scalars scalars, Pointer panel, Expr depth, Pointer sums) const;
  /// sums = sums factors + scalars panel, with a factor for each column.
  void accumulate(Scalars scalars, Pointer panel, Expr depth, Pointer sums, Pointer factors) const;
};

} // namespace mw::cpu
