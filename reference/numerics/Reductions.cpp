// Sums, extremes and softmax.
#include "reference/numerics/Reductions.h"

#include <algorithm>
#include <functional>
#include <limits>

namespace mw::reference {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename T, typename Combine>
static HostTensor reduce(const HostTensor &input, Dims dims, T identity, Combine combine) {
  Shape kept, withOnes = input.shape;
  for (size_t dim = 0; dim < input.shape.size(); ++dim)
    if (std::ranges::count(dims, dim) == 0)
      kept.push_back(input.shape[dim]);
  for (int64_t dim : dims)
    withOnes[dim] = 1;
  Layout inResult = Layout::dense(withOnes);
  for (int64_t dim : dims)
    inResult.strides[dim] = 0;

  HostTensor result = filled(kept, identity);
  std::span<T> from = elements<T>(input), to = elements<T>(result);
  forEachPoint(input.shape, inResult, Layout::dense(input.shape),
               [&](int64_t i, int64_t j) { to[i] = combine(to[i], from[j]); });
  return result;
}

static auto wrappingSum(DType dtype) {
  return [width = Width(dtype)](uint64_t a, uint64_t b) { return width.wrap(a + b); };
}

HostTensor reduceSum(const HostTensor &input, Dims dims, DType dtype) {
  if (isFloat(dtype))
    return reduce(input, dims, 0.0, std::plus());
  return reduce(input, dims, int64_t{0}, wrappingSum(dtype));
}

HostTensor reduceMax(const HostTensor &input, Dims dims) {
  if (isFloat(input.dtype))
    return reduce(input, dims, -kInfinity, maximum);
  return reduce(input, dims, std::numeric_limits<int64_t>::min(), std::ranges::max);
}

HostTensor reduceMin(const HostTensor &input, Dims dims) {
  if (isFloat(input.dtype))
    return reduce(input, dims, kInfinity, minimum);
  return reduce(input, dims, std::numeric_limits<int64_t>::max(), std::ranges::min);
}

/// Calls `visit(first, step, end)` for each line of elements that runs along `dim`.
template <typename Visit>
static void forEachLine(const Shape &shape, int64_t dim, Visit visit) {
  Layout dense = Layout::dense(shape);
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
