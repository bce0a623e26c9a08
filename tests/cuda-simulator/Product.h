// A matrix product, as cuBLAS and cuBLASLt both queue it.
#pragma once

#include "Context.h"
#include "runtime/tensors/HostTensor.h"

#include <cublas_v2.h>

#include <array>
#include <optional>
#include <set>

struct cublasContext { // NOLINT(readability-identifier-naming)
  CUstream stream = nullptr;
  bool hasWorkspace = false;
  std::set<std::array<int64_t, 9>> loaded;
};

namespace simulator {

/// A batch of column-major matrices, each of which is `height` by `width` as it is stored.
struct StoredMatrices {
  const void *address;
  cudaDataType type;
  bool transposed;
  int64_t height, width, leading, stride;

  int64_t rows() const { return transposed ? width : height; }
  int64_t columns() const { return transposed ? height : width; }
};

/// result = op(a) op(b) + addend + bias.
struct Product {
  StoredMatrices a, b, result;
  int64_t batches;
  cublasComputeType_t compute;
  std::optional<StoredMatrices> addend{}, bias{};
};

/// Checks the types, sizes and addresses against the manual, and queues the product.
cublasStatus_t queueProduct(cublasContext &handle, CUstream stream, const Product &product);

/// The value of an `alpha` or a `beta`.
double scalarOf(const void *value, cublasComputeType_t compute);

} // namespace simulator
