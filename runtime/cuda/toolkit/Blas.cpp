#include "runtime/cuda/toolkit/Blas.h"

#include "runtime/cuda/Libraries.h"

#include <cublasLt.h>
#include <cublas_v2.h>

#include <map>
#include <memory>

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
  // These are in libcublasLt, which libcublas links.
  MW_CALL(cublasLtMatmulDescCreate);
  MW_CALL(cublasLtMatmulDescDestroy);
  MW_CALL(cublasLtMatmulDescSetAttribute);
  MW_CALL(cublasLtMatrixLayoutCreate);
  MW_CALL(cublasLtMatrixLayoutDestroy);
  MW_CALL(cublasLtMatrixLayoutSetAttribute);
  MW_CALL(cublasLtMatmulPreferenceCreate);
  MW_CALL(cublasLtMatmulPreferenceDestroy);
  MW_CALL(cublasLtMatmulPreferenceSetAttribute);
  MW_CALL(cublasLtMatmulAlgoGetHeuristic);
  MW_CALL(cublasLtMatmul);
};

const Blas &blas() {
  static const Blas loaded;
  return loaded;
}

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

cublasOperation_t operationOf(const Gemm::Matrix &matrix) {
  return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/// 0 or 1, in the type in which `gemm` is scaled.
const void *scalarOf(const Gemm &gemm, int value) {
  static constexpr double kWide[] = {0, 1};
  static constexpr float kNarrow[] = {0, 1};
  return gemm.operands == DType::F64 ? static_cast<const void *>(&kWide[value]) : &kNarrow[value];
}

class BlasQueue {
public:
  BlasQueue(Gpu &gpu, CUstream stream, int64_t workspaceBytes)
      : gpu(gpu), stream(stream), workspace(gpu.allocate(workspaceBytes)),
        workspaceBytes(workspaceBytes) {
    blas().cublasCreate(&handle);
    gpu.own([made = handle] { blas().cublasDestroy.unchecked(made); });
    // In this order, since setting the stream forgets the workspace.
    blas().cublasSetStream(handle, stream);
    blas().cublasSetWorkspace(handle, workspace, workspaceBytes);
    blas().cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  }

  void multiply(const Gemm &gemm, const MatrixAddress &addressOf) const {
    blas().cublasGemmStridedBatchedEx_64(
        handle, operationOf(gemm.a), operationOf(gemm.b), gemm.m, gemm.n, gemm.k, scalarOf(gemm, 1),
        addressOf(gemm.a), typeOf(gemm.operands), gemm.a.leading, gemm.a.batchStride,
        addressOf(gemm.b), typeOf(gemm.operands), gemm.b.leading, gemm.b.batchStride,
        scalarOf(gemm, 0), addressOf(gemm.c), typeOf(gemm.result), gemm.c.leading,
        gemm.c.batchStride, gemm.batches, computeTypeOf(gemm), CUBLAS_GEMM_DEFAULT);
  }

  /// Only cuBLASLt adds a bias, or a matrix other than the result.
  void multiplyAndAdd(const Gemm &gemm, const MatrixAddress &addressOf) {
    auto [entry, isNew] = plans.try_emplace(&gemm);
    LtPlan &plan = entry->second;
    if (isNew)
      describe(gemm, plan);
    if (gemm.bias)
      set(plan.product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, addressOf(*gemm.bias));
    if (isNew)
      chooseAlgorithm(gemm, plan);
    blas().cublasLtMatmul(ltHandle(), plan.product, scalarOf(gemm, 1), addressOf(gemm.a), plan.a,
                          addressOf(gemm.b), plan.b, scalarOf(gemm, gemm.addend ? 1 : 0),
                          addressOf(gemm.addend.value_or(gemm.c)), plan.addend, addressOf(gemm.c),
                          plan.c, &plan.chosen.algo, workspace, workspaceBytes, stream);
  }

private:
  struct LtPlan {
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t a, b, addend, c;
    cublasLtMatmulHeuristicResult_t chosen;
  };

  /// cuBLAS's handle serves as one of cuBLASLt.
  cublasLtHandle_t ltHandle() const { return reinterpret_cast<cublasLtHandle_t>(handle); }

  template <typename T>
  static void set(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t key, T value) {
    blas().cublasLtMatmulDescSetAttribute(product, key, static_cast<const void *>(&value),
                                          sizeof(T));
  }

  cublasLtMatrixLayout_t describe(const Gemm::Matrix &matrix, DType dtype, int64_t rows,
                                  int64_t columns, int32_t batches) {
    if (matrix.transposed)
      std::swap(rows, columns);
    cublasLtMatrixLayout_t layout = nullptr;
    blas().cublasLtMatrixLayoutCreate(&layout, typeOf(dtype), rows, columns, matrix.leading);
    gpu.own([layout] { blas().cublasLtMatrixLayoutDestroy.unchecked(layout); });
    if (batches > 1) {
      blas().cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches,
                                              sizeof batches);
      blas().cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                              &matrix.batchStride, sizeof matrix.batchStride);
    }
    return layout;
  }

  void describe(const Gemm &gemm, LtPlan &plan) {
    blas().cublasLtMatmulDescCreate(&plan.product, computeTypeOf(gemm),
                                    gemm.operands == DType::F64 ? CUDA_R_64F : CUDA_R_32F);
    gpu.own([made = plan.product] { blas().cublasLtMatmulDescDestroy.unchecked(made); });
    set<int32_t>(plan.product, CUBLASLT_MATMUL_DESC_TRANSA, operationOf(gemm.a));
    set<int32_t>(plan.product, CUBLASLT_MATMUL_DESC_TRANSB, operationOf(gemm.b));
    if (gemm.bias)
      set<uint32_t>(plan.product, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    auto batches = static_cast<int32_t>(gemm.batches);
    plan.a = describe(gemm.a, gemm.operands, gemm.m, gemm.k, batches);
    plan.b = describe(gemm.b, gemm.operands, gemm.k, gemm.n, batches);
    plan.addend = describe(gemm.addend.value_or(gemm.c), gemm.result, gemm.m, gemm.n, batches);
    plan.c = describe(gemm.c, gemm.result, gemm.m, gemm.n, batches);
  }

  void chooseAlgorithm(const Gemm &gemm, LtPlan &plan) {
    cublasLtMatmulPreference_t preference = nullptr;
    blas().cublasLtMatmulPreferenceCreate(&preference);
    gpu.own([preference] { blas().cublasLtMatmulPreferenceDestroy.unchecked(preference); });
    auto prefer = [&](cublasLtMatmulPreferenceAttributes_t key, auto value) {
      blas().cublasLtMatmulPreferenceSetAttribute(preference, key, &value, sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<uint64_t>(workspaceBytes));
    // Parts of a split depth are added in f32, and without atomics.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    // The default is 256 bytes, which a slice of a stack need not have.
    for (auto key :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
      prefer(key, uint32_t{16});

    int found = 0;
    blas().cublasLtMatmulAlgoGetHeuristic(ltHandle(), plan.product, plan.a, plan.b, plan.addend,
                                          plan.c, preference, 1, &plan.chosen, &found);
    if (found == 0)
      throw RunError("cuBLASLt has no kernel for a product of " +
                     formatShape(Shape{gemm.m, gemm.n, gemm.k}) + " in " +
                     std::string(toString(gemm.operands)));
  }

  Gpu &gpu;
  CUstream stream;
  std::byte *workspace;
  int64_t workspaceBytes;
  cublasHandle_t handle = nullptr;
  std::map<const Gemm *, LtPlan> plans;
};

} // namespace

Multiplier makeMultiplier(Gpu &gpu, CUstream stream, int64_t workspaceBytes) {
  auto queue = std::make_shared<BlasQueue>(gpu, stream, workspaceBytes);
  return [queue](const Gemm &gemm, const MatrixAddress &addressOf) {
    gemm.hasEpilogue() ? queue->multiplyAndAdd(gemm, addressOf) : queue->multiply(gemm, addressOf);
  };
}

} // namespace mw::cuda
