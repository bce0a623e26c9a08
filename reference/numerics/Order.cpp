#include "reference/numerics/Order.h"

#include "reference/numerics/Reductions.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace mw::reference {

static std::weak_ordering compareAt(const HostTensor &key, int64_t i, int64_t j) {
  if (key.dtype == DType::I64)
    return integers(key)[i] <=> integers(key)[j];
  double a = floats(key)[i], b = floats(key)[j];
  if (std::isnan(a) || std::isnan(b))
    return std::isnan(a) <=> std::isnan(b);
  return a == b ? std::weak_ordering::equivalent : std::weak_order(a, b);
}

HostTensor sortedOrder(std::span<const HostTensor> keys, int64_t dim, bool descending) {
  Shape rows = keys.front().shape;
  HostTensor order = HostTensor::allocate(DType::I64, rows);
  Strided dense = Strided::dense(rows);
  int64_t step = dense.strides[dim];
  std::vector<int64_t> positions(std::exchange(rows[dim], 1));
  forEachPoint(rows, dense, dense, [&](int64_t first, int64_t) {
    std::iota(positions.begin(), positions.end(), 0);
    std::ranges::stable_sort(positions, [&](int64_t i, int64_t j) {
      for (const HostTensor &key : keys)
        if (std::weak_ordering found = compareAt(key, first + i * step, first + j * step);
            std::is_neq(found))
          return descending ? std::is_gt(found) : std::is_lt(found);
      return false;
    });
    for (int64_t place = first; int64_t position : positions)
      integers(order)[std::exchange(place, place + step)] = position;
  });
  return order;
}

/// The letters of the positions, and those of the tensor that they point into.
static std::pair<std::string, std::string> lettersAlong(size_t rank, int64_t dim) {
  std::string taken(rank, 'a');
  std::iota(taken.begin(), taken.end(), 'a');
  std::string whole = taken;
  whole[dim] = 'z';
  return {taken, whole};
}

HostTensor takeAlong(const HostTensor &input, const HostTensor &positions, int64_t dim) {
  auto [taken, whole] = lettersAlong(input.shape.size(), dim);
  return gather({input, whole}, {positions, taken}, positions.shape, taken);
}

HostTensor putAlong(const HostTensor &values, const HostTensor &positions, int64_t dim,
                    const Shape &shape) {
  auto [taken, whole] = lettersAlong(shape.size(), dim);
  return scatter(Fold::Sum, {values, taken}, {positions, taken}, shape, whole, DType::F64);
}

} // namespace mw::reference
