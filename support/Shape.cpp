#include "support/Shape.h"

#include <functional>
#include <numeric>

namespace mw {

int64_t elementCount(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

Shape rowMajorStrides(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim > 1; --dim)
    strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  return strides;
}

Shape coordinatesOf(int64_t place, std::span<const int64_t> shape) {
  Shape coordinates(shape.size());
  for (size_t dim = shape.size(); dim-- > 0; place /= shape[dim])
    coordinates[dim] = place % shape[dim];
  return coordinates;
}

std::string formatShape(std::span<const int64_t> shape) {
  std::string text = "[";
  for (int64_t size : shape)
    text += (text.size() > 1 ? ", " : "") + std::to_string(size);
  return text + "]";
}

} // namespace mw
