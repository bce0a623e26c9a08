// Products of wide tensors.
#pragma once

#include "reference/numerics/Movement.h"

namespace mw::reference {

/// A row-major matrix within a tensor.
struct Matrix {
  double *data;
  int64_t rows, columns;

  std::span<double> row(int64_t index) const {
    return {data + index * columns, static_cast<size_t>(columns)};
  }
  Matrix rowRange(int64_t first, int64_t count) const {
    return {data + first * columns, count, columns};
  }
};

/// Adds `lhs` times `rhs`, either of which may be transposed first, to `sum`.
void addProduct(Matrix lhs, bool transposeLhs, Matrix rhs, bool transposeRhs, Matrix sum);

HostTensor einsum(const Lettered &lhs, const Lettered &rhs, std::string_view letters);

} // namespace mw::reference
