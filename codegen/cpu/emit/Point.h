// Places in a kernel's domain, and the elements of tensors that belong to them.
#pragma once

#include "codegen/cpu/emit/Builder.h"

namespace mw::cpu {

/// Some dimensions of a domain, counted through by one index in row-major order.
class LoopAxis {
public:
  /// Dimensions that an access steps through evenly.
  struct Run {
    int64_t size, stride;
  };

  LoopAxis() = default;
  /// Dimensions of size 1 are left out.
  LoopAxis(ArrayRef<int64_t> domain, ArrayRef<size_t> dimensions);
  static LoopAxis range(ArrayRef<int64_t> domain, size_t begin, size_t end);

  /// The same axis in another order: index i stands for `order[i]`. It is never taken in vectors.
  LoopAxis through(Pointer order) const;
  bool isReordered() const { return order.has_value(); }
  /// The axis in its own order, and the index there. An index out of range stands for the nearest.
  std::pair<LoopAxis, Expr> resolve(Expr index) const;

  ArrayRef<size_t> dimensions() const { return dims; }
  int64_t size() const;

  /// Innermost first, and at least one.
  SmallVector<Run> runs(ArrayRef<int64_t> strides) const;
  /// The distance between any two neighbours, if it is always the same.
  std::optional<int64_t> stride(ArrayRef<int64_t> strides) const;
  /// The same, within each vector that starts at a multiple of `lanes`.
  std::optional<int64_t> laneStride(ArrayRef<int64_t> strides, int lanes) const;
  bool moves(ArrayRef<int64_t> strides) const { return stride(strides) != 0; }

  Expr offset(ArrayRef<int64_t> strides, Expr index) const;

private:
  SmallVector<size_t> dims;
  SmallVector<int64_t> sizes;
  std::optional<Pointer> order;
};

/// Consecutive indices of an axis, one in each lane. The first is always within the axis.
struct Lanes {
  Expr first;
  int count = 1;
  Expr mask; ///< Empty if all are within it.
};

/// Consecutive indices of an axis. On an axis of several dimensions, one that is taken in vectors
/// starts at a multiple of their length.
struct Span {
  LoopAxis axis;
  Expr first, count;
  /// `count` is a multiple of this.
  int64_t granule = 1;

  static Span all(const LoopAxis &axis) { return {axis, 0, axis.size(), axis.size()}; }
  /// Chunk number `index`, when the axis is divided into chunks of `length` indices.
  static Span chunk(const LoopAxis &axis, int64_t length, Expr index);
  /// The chunk of this span that begins `start` indices into it.
  Span chunkAt(Expr start, int64_t length) const;
};

/// Covers `span` with vectors. `body` also gets the distance from the span's first index, and is
/// emitted a second time for a last, partial vector where masks are costly.
void forEachVector(Builder &b, const Span &span, int lanes, function_ref<void(Lanes, Expr)> body);

/// An index on each of some axes, and perhaps a vector of them on one more. It is 0 on the others.
class Point {
public:
  Point with(const LoopAxis &axis, Expr index) const;
  Point with(const LoopAxis &axis, Lanes indices) const;

  /// What a tensor with these strides has here, in the first lane, before its own offset.
  Expr offset(ArrayRef<int64_t> strides) const;
  /// The distance from each lane to the next, if it is always the same.
  std::optional<int64_t> laneStride(ArrayRef<int64_t> strides) const;
  /// The same as `offset` for every lane: a scalar if they all agree.
  Expr offsets(Builder &b, ArrayRef<int64_t> strides) const;

  const Lanes &lanes() const { return vector; }

private:
  SmallVector<std::pair<LoopAxis, Expr>, 0> scalars;
  LoopAxis vectorAxis;
  Lanes vector{0};
};

/// Covers a block with vectors along its columns. `body` also gets their place within the block.
void forEachRowVector(Builder &b, const Point &base, const Span &rows, const Span &columns,
                      int lanes, function_ref<void(const Point &, Expr, Expr)> body);

/// A strided view of a tensor. Loads and stores convert between stored and held types (Elements.h).
struct TensorView {
  Pointer origin;
  Type element;
  SmallVector<int64_t> strides;
  /// If it is loaded as pairs (Elements.h): the distance from the first half to the second.
  std::optional<int64_t> partner;
  /// If the tensor holds narrow codes: gives the elements that those loaded at a point stand for.
  std::function<Expr(const Point &, Expr)> widen;

  TensorView(Expr address, Type element, ArrayRef<int64_t> strides, int64_t offset = 0);

  /// For bf16: index i along `dim` is then the pair of elements 2i and 2i + 1.
  TensorView pairedAlong(size_t dim) const;
  /// Whether a vector along `axis` is one plain load.
  bool isContiguousAlong(const LoopAxis &axis, int lanes) const {
    return axis.laneStride(strides, lanes) == (partner == 1 ? 2 : 1);
  }

  /// A scalar if all lanes have the same element. `shift` is a further number of elements.
  Expr load(const Point &point, Expr shift = 0) const;
  void store(const Point &point, Expr value, Expr shift = 0) const;
  /// Where the first lane's element is.
  Pointer at(const Point &point) const { return origin + point.offset(strides); }
};

} // namespace mw::cpu
