// cuBLAS's functions, with the conditions that its manual puts on their arguments.

#include "Context.h"
#include "Thread.h"
#include "runtime/tensors/HostTensor.h"

#include <array>
#include <bit>
#include <cublas_v2.h>
#include <numeric>
#include <set>
#include <utility>

using namespace simulator;
using mw::DType;

struct cublasContext { // NOLINT(readability-identifier-naming)
  CUstream stream = nullptr;
  bool hasWorkspace = false;
  std::set<std::array<int64_t, 8>> loaded;
};

namespace {

DType dtypeOf(cudaDataType type) {
  return type == CUDA_R_16F    ? DType::F16
         : type == CUDA_R_16BF ? DType::BF16
         : type == CUDA_R_32F  ? DType::F32
                               : DType::F64;
}

/// A batch of column-major matrices, each of which is `height` by `width` as it is stored.
struct Matrices {
  const void *address;
  DType dtype;
  bool transposed;
  int64_t height, width, leading, stride;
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
void multiply(const Matrices &a, const Matrices &b, const Matrices &c, int64_t depth,
              int64_t batches, bool asTf32) {
  // Sums in runs, as the tiles of a real kernel do.
  constexpr int64_t kRun = 64;
  for (int64_t batch = 0; batch < batches; ++batch) {
    std::vector<T> left = a.read<T>(batch, asTf32), right = b.read<T>(batch, asTf32);
    for (int64_t column = 0; column < c.width; ++column) {
      std::vector<T> sums(c.height), run(c.height);
      for (int64_t step = 0; step < depth; ++step) {
        for (int64_t row = 0; row < c.height; ++row)
          run[row] += left[step * c.height + row] * right[column * depth + step];
        for (int64_t row = 0; (step % kRun == kRun - 1 || step == depth - 1) && row < c.height;
             ++row)
          sums[row] += std::exchange(run[row], 0);
      }
      mw::convertElements(sizeof(T) == 4 ? DType::F32 : DType::F64,
                          reinterpret_cast<std::byte *>(sums.data()), c.dtype,
                          c.column(batch, column), c.height);
    }
  }
}

} // namespace

const char *cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "an invalid value" : "not supported";
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  currentContext();
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(locate(workspace, bytes)) % 256 != 0)
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "a misaligned workspace");
  handle->hasWorkspace = true;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t opA, cublasOperation_t opB, int64_t m, int64_t n,
    int64_t k, const void *alpha, const void *addressA, cudaDataType typeA, int64_t leadingA,
    long long strideA, const void *addressB, cudaDataType typeB, int64_t leadingB,
    long long strideB, const void *beta, void *addressC, cudaDataType typeC, int64_t leadingC,
    long long strideC, int64_t batches, cublasComputeType_t compute, cublasGemmAlgo_t) {
  bool wide = compute == CUBLAS_COMPUTE_64F, asTf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  auto scalar = [&](const void *value) {
    return wide ? *static_cast<const double *>(value) : *static_cast<const float *>(value);
  };
  if (typeA != typeB || wide != (typeA == CUDA_R_64F) ||
      (typeC != typeA && (wide || typeC != CUDA_R_32F)) || (asTf32 && typeA != CUDA_R_32F))
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED, "cuBLAS has no such mix of types");
  if (scalar(alpha) != 1 || scalar(beta) != 0 || !handle->hasWorkspace)
    fault("only plain products with a workspace are simulated");

  bool flipsA = opA != CUBLAS_OP_N, flipsB = opB != CUBLAS_OP_N;
  Matrices a{addressA, dtypeOf(typeA), flipsA, flipsA ? k : m, flipsA ? m : k, leadingA, strideA};
  Matrices b{addressB, dtypeOf(typeB), flipsB, flipsB ? n : k, flipsB ? k : n, leadingB, strideB};
  Matrices c{addressC, dtypeOf(typeC), false, m, n, leadingC, strideC};
  if (std::min({m, n, k, batches}) <= 0 || !a.bind(batches) || !b.bind(batches) || !c.bind(batches))
    return refuse(CUBLAS_STATUS_INVALID_VALUE,
                  "a size, a leading dimension or an alignment is wrong");
  if (c.data == a.data || c.data == b.data)
    fault("a product replaces its own operand");
  // cuBLAS loads a kernel when it first needs it.
  if (handle->loaded.insert({m, n, k, batches, typeA, typeC, opA, opB}).second)
    requireNoHalfLaunchedCollective("cuBLAS's first product of a shape");
  launch(handle->stream,
         [=] { (wide ? multiply<double> : multiply<float>)(a, b, c, k, batches, asTf32); });
  return CUBLAS_STATUS_SUCCESS;
}
