// Sums, extremes and softmax.
#include "reference/numerics/Reductions.h"

#include <algorithm>
#include <functional>
#include <limits>

namespace mw::reference {

static auto wrappingSum(DType dtype) {
  return [width = Width(dtype)](uint64_t a, uint64_t b) { return width.wrap(a + b); };
}

/// Gives `use(identity, combine)`, for the elements of a wide tensor that is declared as `dtype`.
template <typename Use>
static HostTensor withFold(Fold fold, DType dtype, Use use) {
  bool isMax = fold == Fold::Max;
  if (isFloat(dtype)) {
    if (fold == Fold::Sum)
      return use(0.0, std::plus());
    return isMax ? use(-kInfinity, maximum) : use(kInfinity, minimum);
  }
  if (fold == Fold::Sum)
    return use(int64_t{0}, wrappingSum(dtype));
  int64_t highest = std::numeric_limits<int64_t>::max() >> (64 - 8 * byteWidth(dtype));
  return isMax ? use(-highest - 1, std::ranges::max) : use(highest, std::ranges::min);
}

HostTensor reduce(Fold fold, const HostTensor &input, Dims dims, DType dtype) {
  Shape kept, withOnes = input.shape;
  for (size_t dim = 0; dim < input.shape.size(); ++dim)
    if (std::ranges::count(dims, dim) == 0)
      kept.push_back(input.shape[dim]);
  for (int64_t dim : dims)
    withOnes[dim] = 1;
  Strided inResult = Strided::dense(withOnes);
  for (int64_t dim : dims)
    inResult.strides[dim] = 0;

  return withFold(fold, dtype, [&]<typename T>(T identity, auto combine) {
    HostTensor result = filled(kept, identity);
    std::span<T> from = elements<T>(input), to = elements<T>(result);
    forEachPoint(input.shape, inResult, Strided::dense(input.shape),
                 [&](int64_t i, int64_t j) { to[i] = combine(to[i], from[j]); });
    return result;
  });
}

HostTensor scatter(Fold fold, const Lettered &updates, const Lettered &indices, const Shape &shape,
                   std::string_view letters, DType dtype) {
  size_t indexed = letters.find_first_not_of(updates.letters);
  int64_t last = shape[indexed] - 1, stride = rowMajorStrides(shape)[indexed];
  std::span<const int64_t> index = integers(indices.tensor);

  return withFold(fold, dtype, [&]<typename T>(T identity, auto combine) {
    Lettered result{filled(shape, identity), letters};
    std::span<T> from = elements<T>(updates.tensor), to = elements<T>(result.tensor);
    int64_t next = 0;
    forEachPoint(updates.tensor.shape, result.layoutOver(updates.letters),
                 indices.layoutOver(updates.letters), [&](int64_t inResult, int64_t inIndices) {
                   T &place =
                       to[inResult + std::clamp<int64_t>(index[inIndices], 0, last) * stride];
                   place = combine(place, from[next++]);
                 });
    return result.tensor;
  });
}

HostTensor update(const Lettered &updates, const Lettered &indices, const Lettered &table) {
  const Shape &shape = table.tensor.shape;
  size_t indexed = table.letters.find_first_not_of(updates.letters);
  int64_t stride = rowMajorStrides(shape)[indexed], next = 0, width = byteWidth(table.tensor.dtype);
  std::span<const int64_t> index = integers(indices.tensor);

  HostTensor result = HostTensor::allocate(table.tensor.dtype, shape);
  std::copy_n(table.tensor.data.get(), result.bytes(), result.data.get());
  forEachPoint(updates.tensor.shape, table.layoutOver(updates.letters),
               indices.layoutOver(updates.letters), [&](int64_t inResult, int64_t inIndices) {
                 if (int64_t place = index[inIndices]; place >= 0 && place < shape[indexed])
                   std::copy_n(updates.tensor.data.get() + next * width, width,
                               result.data.get() + (inResult + place * stride) * width);
                 ++next;
               });
  return result;
}

/// Calls `visit(first, step, end)` for each line of elements that runs along `dim`.
template <typename Visit>
static void forEachLine(const Shape &shape, int64_t dim, Visit visit) {
  Strided dense = Strided::dense(shape);
  int64_t step = dense.strides[dim];
  Shape starts = shape;
  starts[dim] = 1;
  forEachPoint(starts, dense, dense,
               [&](int64_t first, int64_t) { visit(first, step, first + step * shape[dim]); });
}

template <typename T, typename Add>
static HostTensor runningSum(const HostTensor &input, int64_t dim, Add add) {
  HostTensor result = HostTensor::allocate(input.dtype, input.shape);
  std::span<T> from = elements<T>(input), to = elements<T>(result);
  forEachLine(input.shape, dim, [&](int64_t first, int64_t step, int64_t end) {
    T sum = 0;
    for (int64_t i = first; i < end; i += step)
      to[i] = sum = add(sum, from[i]);
  });
  return result;
}

HostTensor cumsum(const HostTensor &input, int64_t dim, DType dtype) {
  if (isFloat(dtype))
    return runningSum<double>(input, dim, std::plus());
  return runningSum<int64_t>(input, dim, wrappingSum(dtype));
}

HostTensor softmax(const HostTensor &input, int64_t dim) {
  HostTensor result = HostTensor::allocate(DType::F64, input.shape);
  std::span<double> from = floats(input), to = floats(result);
  forEachLine(input.shape, dim, [&](int64_t first, int64_t step, int64_t end) {
    double max = -kInfinity, sum = 0;
    for (int64_t i = first; i < end; i += step)
      max = maximum(max, from[i]);
    for (int64_t i = first; i < end; i += step)
      sum += to[i] = std::exp(from[i] - max);
    for (int64_t i = first; i < end; i += step)
      to[i] /= sum;
  });
  return result;
}

} // namespace mw::reference
