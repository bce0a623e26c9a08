#include "Product.h"

#include "Thread.h"

#include <bit>
#include <utility>

namespace simulator {
namespace {

using mw::DType;

DType dtypeOf(cudaDataType type) {
  return type == CUDA_R_16F    ? DType::F16
         : type == CUDA_R_16BF ? DType::BF16
         : type == CUDA_R_32F  ? DType::F32
                               : DType::F64;
}

/// Matrices in the host's memory.
struct Matrices : StoredMatrices {
  explicit Matrices(const StoredMatrices &stored) : StoredMatrices(stored), dtype(dtypeOf(type)) {}

  DType dtype;
  std::byte *data = nullptr;

  bool bind(int64_t batches) {
    int64_t bytes = mw::byteWidth(dtype);
    if (leading < height || stride < 0 || reinterpret_cast<uintptr_t>(address) % bytes != 0)
      return false;
    data = locate(address, ((batches - 1) * stride + (width - 1) * leading + height) * bytes);
    return true;
  }
  std::byte *column(int64_t batch, int64_t index) const {
    return data + (batch * stride + index * leading) * mw::byteWidth(dtype);
  }

  /// Dense and column-major, after the transposition.
  template <typename T>
  std::vector<T> read(int64_t batch, bool asTf32) const {
    std::vector<T> stored(height * width), flipped(transposed ? stored.size() : 0);
    for (int64_t index = 0; index < width; ++index)
      mw::convertElements(dtype, column(batch, index), sizeof(T) == 4 ? DType::F32 : DType::F64,
                          reinterpret_cast<std::byte *>(&stored[index * height]), height);
    if constexpr (sizeof(T) == 4)
      for (T &value : stored)
        value = asTf32 ? std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU)
                       : value;
    for (size_t index = 0; index < flipped.size(); ++index)
      flipped[index] = stored[index % width * height + index / width];
    return transposed ? flipped : stored;
  }
};

template <typename T>
void multiply(const Matrices &a, const Matrices &b, const Matrices &c,
              const std::vector<Matrices> &terms, int64_t depth, int64_t batches, bool asTf32) {
  // Sums in runs, as the tiles of a real kernel do.
  constexpr int64_t kRun = 64;
  for (int64_t batch = 0; batch < batches; ++batch) {
    std::vector<T> left = a.read<T>(batch, asTf32), right = b.read<T>(batch, asTf32);
    std::vector<std::vector<T>> added;
    added.reserve(terms.size());
    for (const Matrices &term : terms)
      added.push_back(term.read<T>(batch, false));
    for (int64_t column = 0; column < c.width; ++column) {
      std::vector<T> sums(c.height), run(c.height);
      for (int64_t step = 0; step < depth; ++step) {
        for (int64_t row = 0; row < c.height; ++row)
          run[row] += left[step * c.height + row] * right[column * depth + step];
        for (int64_t row = 0; (step % kRun == kRun - 1 || step == depth - 1) && row < c.height;
             ++row)
          sums[row] += std::exchange(run[row], 0);
      }
      // A bias has one column, which serves for all.
      for (const std::vector<T> &term : added)
        for (int64_t row = 0; row < c.height; ++row)
          sums[row] += term[(column * c.height + row) % term.size()];
      mw::convertElements(sizeof(T) == 4 ? DType::F32 : DType::F64,
                          reinterpret_cast<std::byte *>(sums.data()), c.dtype,
                          c.column(batch, column), c.height);
    }
  }
}

} // namespace

double scalarOf(const void *value, cublasComputeType_t compute) {
  return compute == CUBLAS_COMPUTE_64F ? *static_cast<const double *>(value)
                                       : *static_cast<const float *>(value);
}

cublasStatus_t queueProduct(cublasContext &handle, CUstream stream, const Product &product) {
  Matrices a(product.a), b(product.b), c(product.result);
  bool wide = product.compute == CUBLAS_COMPUTE_64F,
       asTf32 = product.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  if (a.type != b.type || wide != (a.type == CUDA_R_64F) ||
      (c.type != a.type && (wide || c.type != CUDA_R_32F)) || (asTf32 && a.type != CUDA_R_32F) ||
      (product.addend && product.addend->type != c.type) || (product.bias && wide))
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "cuBLAS has no such mix of types");

  int64_t depth = a.columns(), batches = product.batches;
  bool isValid = std::min({c.height, c.width, depth, batches}) > 0 && a.rows() == c.height &&
                 b.rows() == depth && b.columns() == c.width && a.bind(batches) &&
                 b.bind(batches) && c.bind(batches);
  std::vector<Matrices> terms;
  for (const std::optional<StoredMatrices> &term : {product.addend, product.bias})
    if (term)
      isValid = isValid && terms.emplace_back(*term).bind(batches);
  if (!isValid)
    return refuse(CUBLAS_STATUS_INVALID_VALUE,
                  "a size, a leading dimension or an alignment is wrong");
  if (c.data == a.data || c.data == b.data)
    fault("a product replaces its own operand");

  // cuBLAS loads a kernel when it first needs it.
  if (handle.loaded
          .insert({c.height, c.width, depth, batches, a.type, c.type, a.transposed, b.transposed,
                   std::ssize(terms)})
          .second)
    requireNoHalfLaunchedCollective("cuBLAS's first product of a shape");
  launch(stream, [=] {
    (wide ? multiply<double> : multiply<float>)(a, b, c, terms, depth, batches, asTf32);
  });
  return CUBLAS_STATUS_SUCCESS;
}

} // namespace simulator
