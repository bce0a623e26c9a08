#include "runtime/cuda/toolkit/Blas.h"

#include "runtime/cuda/Libraries.h"
#include <cublas_v2.h>

namespace mw::cuda {

namespace {

class Blas {
  static const char *describe(cublasStatus_t status) {
    return MW_FUNCTION_OF(Blas().library, cublasGetStatusString)(status);
  }
  const SharedLibrary library = loadLibrary(Library::Blas);

public:
  MW_CALL(cublasCreate);
  MW_CALL(cublasDestroy);
  MW_CALL(cublasSetStream);
  MW_CALL(cublasSetWorkspace);
  MW_CALL(cublasSetMathMode);
  MW_CALL(cublasGemmStridedBatchedEx_64); // NOLINT(readability-identifier-naming)
};

cudaDataType typeOf(DType dtype) {
  if (dtype == DType::F16 || dtype == DType::BF16)
    return dtype == DType::F16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == DType::F32 ? CUDA_R_32F : CUDA_R_64F;
}

cublasComputeType_t computeTypeOf(const Gemm &gemm) {
  if (gemm.operands == DType::F64)
    return CUBLAS_COMPUTE_64F;
  return gemm.operands == DType::F32 && gemm.allowsTf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                        : CUBLAS_COMPUTE_32F;
}

} // namespace

Multiplier makeMultiplier(Gpu &gpu, CUstream stream, int64_t workspaceBytes) {
  static const Blas blas;
  std::byte *workspace = gpu.allocate(workspaceBytes);
  cublasHandle_t handle = nullptr;
  blas.cublasCreate(&handle);
  gpu.own([handle] { blas.cublasDestroy.unchecked(handle); });
  // In this order, since setting the stream forgets the workspace.
  blas.cublasSetStream(handle, stream);
  blas.cublasSetWorkspace(handle, workspace, workspaceBytes);
  blas.cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);

  return [handle](const Gemm &gemm, const std::byte *a, const std::byte *b, std::byte *c) {
    static constexpr double kWide[] = {0, 1};
    static constexpr float kNarrow[] = {0, 1};
    auto scalar = [&](int value) -> const void * {
      return gemm.operands == DType::F64 ? static_cast<const void *>(&kWide[value])
                                         : &kNarrow[value];
    };
    auto op = [](const Gemm::Matrix &matrix) {
      return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    blas.cublasGemmStridedBatchedEx_64(
        handle, op(gemm.a), op(gemm.b), gemm.m, gemm.n, gemm.k, scalar(1), a, typeOf(gemm.operands),
        gemm.a.leading, gemm.a.batchStride, b, typeOf(gemm.operands), gemm.b.leading,
        gemm.b.batchStride, scalar(0), c, typeOf(gemm.result), gemm.c.leading, gemm.c.batchStride,
        gemm.batches, computeTypeOf(gemm), CUBLAS_GEMM_DEFAULT);
  };
}

} // namespace mw::cuda
