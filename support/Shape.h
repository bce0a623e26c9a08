// Shapes of row-major tensors.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace mw {

using Shape = std::vector<int64_t>;

constexpr int64_t ceilDiv(int64_t dividend, int64_t divisor) {
  return (dividend + divisor - 1) / divisor;
}

constexpr int64_t roundUp(int64_t value, int64_t multiple) {
  return ceilDiv(value, multiple) * multiple;
}

int64_t elementCount(std::span<const int64_t> shape);

/// The distance, in elements, between neighbours along each dimension.
Shape rowMajorStrides(std::span<const int64_t> shape);

/// The index along each dimension of the element at this place in row-major order.
Shape coordinatesOf(int64_t place, std::span<const int64_t> shape);

/// "[4, 64]".
std::string formatShape(std::span<const int64_t> shape);

} // namespace mw
