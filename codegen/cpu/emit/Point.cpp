// Works out addresses, and picks the cheapest kind of load or store that reaches them.
#include "codegen/cpu/emit/Point.h"

#include "codegen/cpu/emit/Elements.h"

namespace mw::cpu {

//===------------------------------------------------------------------------------------------===//
// Axes
//===------------------------------------------------------------------------------------------===//

LoopAxis::LoopAxis(ArrayRef<int64_t> domain, ArrayRef<size_t> dimensions) {
  for (size_t dim : dimensions) {
    if (domain[dim] == 1)
      continue;
    dims.push_back(dim);
    sizes.push_back(domain[dim]);
  }
}

LoopAxis LoopAxis::range(ArrayRef<int64_t> domain, size_t begin, size_t end) {
  return {domain, llvm::to_vector(llvm::seq(begin, end))};
}

LoopAxis LoopAxis::through(Pointer given) const {
  LoopAxis reordered = *this;
  reordered.order = given;
  return reordered;
}

std::pair<LoopAxis, Expr> LoopAxis::resolve(Expr index) const {
  LoopAxis plain = *this;
  plain.order.reset();
  return {plain, order ? (*order + min(max(index, 0), size() - 1)).load() : index};
}

int64_t LoopAxis::size() const { return elementCount(sizes); }

SmallVector<LoopAxis::Run> LoopAxis::runs(ArrayRef<int64_t> strides) const {
  SmallVector<Run> result;
  for (auto [dim, size] : llvm::reverse(llvm::zip_equal(dims, sizes))) {
    int64_t step = dim < strides.size() ? strides[dim] : 0;
    if (!result.empty() && step == result.back().size * result.back().stride)
      result.back().size *= size;
    else
      result.push_back({size, step});
  }
  if (result.empty())
    result.push_back({1, 0});
  return result;
}

std::optional<int64_t> LoopAxis::stride(ArrayRef<int64_t> strides) const {
  SmallVector<Run> all = runs(strides);
  return all.size() == 1 && (!order || all[0].stride == 0) ? std::optional(all[0].stride)
                                                           : std::nullopt;
}

std::optional<int64_t> LoopAxis::laneStride(ArrayRef<int64_t> strides, int lanes) const {
  Run innermost = runs(strides)[0];
  return innermost.size % lanes == 0 && !order ? innermost.stride : stride(strides);
}

Expr LoopAxis::offset(ArrayRef<int64_t> strides, Expr index) const {
  SmallVector<Run> all = runs(strides);
  Expr sum = 0;
  int64_t inner = 1;
  for (const Run &run : all) {
    if (run.stride != 0) {
      Expr digit = &run == &all.back() ? index / inner : index / inner % run.size;
      sum = sum + (digit.isLiteral() ? digit : zeroExtend(digit, digit.builder().i64)) * run.stride;
    }
    inner *= run.size;
  }
  return sum;
}

Span Span::chunk(const LoopAxis &axis, int64_t length, Expr index) {
  return all(axis).chunkAt(length >= axis.size() ? 0 : index * length, length);
}

Span Span::chunkAt(Expr start, int64_t length) const {
  Expr taken = granule % length == 0 ? length : min(count - start, length);
  return {axis, first + start, taken, taken.known().value_or(std::gcd(granule, length))};
}

void forEachVector(Builder &b, const Span &span, int lanes, function_ref<void(Lanes, Expr)> body) {
  auto whole = [&](Expr start) { body({span.first + start, lanes, {}}, start); };
  auto partial = [&](Expr start) {
    Expr left = convert(b.typed(min(span.count - start, lanes)), b.i32);
    body({span.first + start, lanes, b.iota(b.i32, lanes) < left}, start);
  };
  if (span.granule % lanes == 0)
    return b.loop(0, span.count, lanes, whole);
  if (b.subtarget.cheapMasks)
    return b.loop(0, span.count, lanes, partial);
  Expr wholeCount = span.count & -lanes;
  b.loop(0, wholeCount, lanes, whole);
  b.when(wholeCount < span.count, [&] { partial(wholeCount); });
}

//===------------------------------------------------------------------------------------------===//
// Points
//===------------------------------------------------------------------------------------------===//

Point Point::with(const LoopAxis &axis, Expr index) const {
  Point result = *this;
  result.scalars.push_back(axis.resolve(index));
  return result;
}

Point Point::with(const LoopAxis &axis, Lanes indices) const {
  assert(!axis.isReordered());
  Point result = *this;
  result.vectorAxis = axis;
  result.vector = indices;
  return result;
}

Expr Point::offset(ArrayRef<int64_t> strides) const {
  Expr sum = 0;
  for (const auto &[axis, index] : scalars)
    sum = sum + axis.offset(strides, index);
  return sum + vectorAxis.offset(strides, vector.first);
}

std::optional<int64_t> Point::laneStride(ArrayRef<int64_t> strides) const {
  return vectorAxis.laneStride(strides, vector.count);
}

Expr Point::offsets(Builder &b, ArrayRef<int64_t> strides) const {
  if (std::optional<int64_t> step = laneStride(strides))
    return *step == 0 ? offset(strides) : offset(strides) + b.iota(b.i64, vector.count, *step);
  // Vectors of i32 divide far faster than those of i64.
  Type narrow = llvm::isInt<31>(vectorAxis.size()) ? b.i32 : b.i64;
  Expr indices = convert(b.typed(vector.first), narrow) + b.iota(narrow, vector.count);
  return with(LoopAxis(), Lanes{0}).offset(strides) + vectorAxis.offset(strides, indices);
}

void forEachRowVector(Builder &b, const Point &base, const Span &rows, const Span &columns,
                      int lanes, function_ref<void(const Point &, Expr, Expr)> body) {
  b.loop(rows.count, [&](Expr row) {
    Point start = base.with(rows.axis, rows.first + row);
    forEachVector(b, columns, lanes, [&](Lanes indices, Expr column) {
      body(start.with(columns.axis, indices), row, column);
    });
  });
}

//===------------------------------------------------------------------------------------------===//
// Views
//===------------------------------------------------------------------------------------------===//

TensorView::TensorView(Expr address, Type element, ArrayRef<int64_t> strides, int64_t offset)
    : origin(Pointer{address, storedType(element)} + offset), element(element), strides(strides) {}

static Expr loadStored(const TensorView &view, const Point &point, Expr shift) {
  Builder &b = view.origin.address.builder();
  auto [first, lanes, mask] = point.lanes();
  std::optional<int64_t> step = point.laneStride(view.strides);
  if (!step || shift.lanes() > 1)
    return (view.origin + (point.offsets(b, view.strides) + shift)).load(lanes, mask);

  Pointer start = view.at(point) + shift;
  if (*step == 0)
    return start.load();
  if (*step == 1)
    return start.load(lanes, mask);
  if (*step == -1)
    return reverse((start + (1 - lanes)).load(lanes, mask ? reverse(mask) : mask));
  return (start + b.iota(b.i64, lanes, *step)).load(lanes, mask);
}

TensorView TensorView::pairedAlong(size_t dim) const {
  TensorView paired = *this;
  paired.partner = std::exchange(paired.strides[dim], 2 * strides[dim]);
  return paired;
}

Expr TensorView::load(const Point &point, Expr shift) const {
  if (partner == 1 && point.laneStride(strides) == 2 && shift.lanes() == 1)
    return (at(point) + shift).as(heldType(element)).load(point.lanes().count, point.lanes().mask);
  if (partner)
    return joinPair(fromStored(loadStored(*this, point, shift), element),
                    fromStored(loadStored(*this, point, shift + *partner), element));
  Expr loaded = fromStored(loadStored(*this, point, shift), element);
  return widen ? widen(point, loaded) : loaded;
}

void TensorView::store(const Point &point, Expr value, Expr shift) const {
  Builder &b = origin.address.builder();
  Expr stored = toStored(value, element);
  std::optional<int64_t> step = shift.lanes() > 1 ? std::nullopt : point.laneStride(strides);
  // A result has an element for each index, so this axis has just one.
  if (step == 0)
    return (at(point) + shift).store(stored.lanes() == 1 ? stored : pickLanes(stored, stored, {0}));
  Pointer place = step == 1 ? at(point) + shift : origin + (point.offsets(b, strides) + shift);
  place.store(b.as(vectorOf(origin.element, point.lanes().count), stored), point.lanes().mask);
}

} // namespace mw::cpu
