// What attention's forward and backward kernels share: their dimensions, and tiles of scores.
#pragma once

#include "codegen/cpu/emit/RegionEvaluator.h"
#include "codegen/cpu/kernels/RegisterTile.h"
#include "ir/Types.h"

namespace mw::cpu {

class AttentionDomain {
public:
  /// In the order of a kernel's sizes.
  enum Dim : uint8_t { Batch, Head, Group, Query, Key, D, E, DimCount };

  /// The dimensions of each kind of tensor.
  static constexpr std::array kQueryDims{Batch, Query, Head, Group, D};
  static constexpr std::array kOutputDims{Batch, Query, Head, Group, E};
  static constexpr std::array kStatisticDims{Batch, Query, Head, Group};
  static constexpr std::array kKeyDims{Batch, Key, Head, D}, kValueDims{Batch, Key, Head, E};

  AttentionDomain(ArrayRef<int64_t> sizes, Value query);

  /// Of queries and keys, with none masked.
  int64_t pairs() const { return heads.size() * groups.size() * queries.size() * keys.size(); }

  /// Strides over `dims`, as strides over all the kernel's dimensions.
  static Shape spread(ArrayRef<int64_t> strides, ArrayRef<Dim> dims);
  static TensorView view(const Task &task, Value tensor, AccessAttr access, ArrayRef<Dim> dims);
  TensorView denseView(const Task &task, Value tensor, ArrayRef<Dim> dims) const;

  template <typename Op>
  bool suitsPairs(Op op, const CpuSubtarget &subtarget) const {
    return subtarget.dotsBF16 && elementOf(op.getQuery()).isBF16() && depth.size() % 2 == 0 &&
           op.getDropout().empty() && op.getScale().convertToDouble() > 0;
  }
  /// What a product over `dim` steps along, and an operand as that product loads it.
  LoopAxis stepsAlong(Dim dim) const;
  TensorView along(Dim dim, const TensorView &view) const {
    return takesPairs ? view.pairedAlong(dim) : view;
  }
  /// The steps of a product over so many queries or keys.
  Expr stepsOver(Expr count) const { return takesPairs ? (count + 1) / 2 : count; }

  ArrayRef<int64_t> sizes;
  /// The type of scores and of all sums.
  Type element;
  /// `heads` includes the batch, and `queryRows` is the groups and the queries.
  LoopAxis heads, groups, queries, queryRows, keys, depth, features;
  /// Whether each step of a product takes a pair of bf16 (Elements.h).
  bool takesPairs = false;
};

/// Some queries of one group against some keys. Vectors run along the columns, which may be either.
struct ScoreTile {
  const Task &task;
  Point group;
  Span rows, columns;
  int lanes;

  /// Visits each vector, by its row and column in the tile. What `regions` compute from the column
  /// alone is emitted once for all rows.
  void forEach(ArrayRef<Region *> regions,
               function_ref<void(RegionEvaluator &, Expr, Expr)> body) const;
};

/// Prefetches one cache line from each row of a register tile. Successive values of `phase` cover
/// all lines of the rows, which start at `first`, run `along` one dimension, and are stacked
/// `across` another.
Prefetch prefetchOneLine(const TensorView &view, const Point &first, AttentionDomain::Dim across,
                         const LoopAxis &along, Expr phase);

} // namespace mw::cpu
