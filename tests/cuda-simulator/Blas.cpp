// cuBLAS's functions, with the conditions that its manual puts on their arguments.

#include "Product.h"
#include "Thread.h"

using namespace simulator;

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
  if (scalarOf(alpha, compute) != 1 || scalarOf(beta, compute) != 0 || !handle->hasWorkspace)
    fault("only plain products with a workspace are simulated");
  bool flipsA = opA != CUBLAS_OP_N, flipsB = opB != CUBLAS_OP_N;
  return queueProduct(*handle, handle->stream,
                      {{addressA, typeA, flipsA, flipsA ? k : m, flipsA ? m : k, leadingA, strideA},
                       {addressB, typeB, flipsB, flipsB ? n : k, flipsB ? k : n, leadingB, strideB},
                       {addressC, typeC, false, m, n, leadingC, strideC},
                       batches,
                       compute});
}
