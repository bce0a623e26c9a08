// cuBLASLt's functions, with the conditions that its manual puts on their arguments. The real
// descriptors are opaque arrays of words, so these are kept behind the same pointers.

#include "Product.h"
#include "Thread.h"

#include <cublasLt.h>

#include <cstring>

using namespace simulator;

namespace {

struct LtProduct {
  cublasComputeType_t compute;
  int32_t flipsA = CUBLAS_OP_N, flipsB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr;
};

struct LtLayout {
  cudaDataType type;
  int64_t height, width, leading, stride = 0;
  int32_t batches = 1;

  StoredMatrices at(const void *address, int32_t operation = CUBLAS_OP_N) const {
    return {address, type, operation != CUBLAS_OP_N, height, width, leading, stride};
  }
};

/// An algorithm is the preference from which it was chosen.
struct LtPreference {
  uint64_t workspaceBytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
};
static_assert(sizeof(LtPreference) <= sizeof(cublasLtMatmulAlgo_t));

LtProduct *ownOf(cublasLtMatmulDesc_t opaque) { return reinterpret_cast<LtProduct *>(opaque); }
LtLayout *ownOf(cublasLtMatrixLayout_t opaque) { return reinterpret_cast<LtLayout *>(opaque); }
LtPreference *ownOf(cublasLtMatmulPreference_t opaque) {
  return reinterpret_cast<LtPreference *>(opaque);
}

template <typename T>
cublasStatus_t assignAttribute(T &attribute, const void *value, size_t bytes) {
  if (bytes != sizeof(T))
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "an attribute of the wrong size");
  std::memcpy(static_cast<void *>(&attribute), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroyDescriptor(auto opaque) {
  delete ownOf(opaque);
  return CUBLAS_STATUS_SUCCESS;
}

} // namespace

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *made, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  if (scale != (compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F))
    return refuse(CUBLAS_STATUS_NOT_SUPPORTED,
                  "a scale type that does not go with the compute type");
  *made = reinterpret_cast<cublasLtMatmulDesc_t>(new LtProduct{compute});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *made, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  *made = reinterpret_cast<cublasLtMatrixLayout_t>(
      new LtLayout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *made) {
  *made = reinterpret_cast<cublasLtMatmulPreference_t>(new LtPreference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t made) {
  return destroyDescriptor(made);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t made) {
  return destroyDescriptor(made);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t made) {
  return destroyDescriptor(made);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t key, const void *value,
                                              size_t bytes) {
  if (key == CUBLASLT_MATMUL_DESC_TRANSA || key == CUBLASLT_MATMUL_DESC_TRANSB)
    return assignAttribute(key == CUBLASLT_MATMUL_DESC_TRANSA ? ownOf(product)->flipsA
                                                              : ownOf(product)->flipsB,
                           value, bytes);
  if (key == CUBLASLT_MATMUL_DESC_EPILOGUE)
    return assignAttribute(ownOf(product)->epilogue, value, bytes);
  if (key != CUBLASLT_MATMUL_DESC_BIAS_POINTER)
    fault("this attribute of a product is not simulated");
  return assignAttribute(ownOf(product)->bias, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t key,
                                                const void *value, size_t bytes) {
  if (key == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return assignAttribute(ownOf(layout)->batches, value, bytes);
  if (key != CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    fault("this attribute of a layout is not simulated");
  return assignAttribute(ownOf(layout)->stride, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t key,
                                                    const void *value, size_t bytes) {
  if (key == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return assignAttribute(ownOf(preference)->workspaceBytes, value, bytes);
  if (key == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return assignAttribute(ownOf(preference)->reductions, value, bytes);
  if (key < CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES ||
      key > CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)
    fault("this preference is not simulated");
  return assignAttribute(
      ownOf(preference)->alignments[key - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value,
      bytes);
}

/// The algorithm takes all that the preference allows it: the whole workspace, and the alignments.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int *found) {
  results[0] = {};
  std::memcpy(&results[0].algo, ownOf(preference), sizeof(LtPreference));
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t descriptor,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t layoutA,
                              const void *b, cublasLtMatrixLayout_t layoutB, const void *beta,
                              const void *c, cublasLtMatrixLayout_t layoutC, void *d,
                              cublasLtMatrixLayout_t layoutD, const cublasLtMatmulAlgo_t *algorithm,
                              void *workspace, size_t workspaceBytes, cudaStream_t stream) {
  const LtProduct &own = *ownOf(descriptor);
  LtPreference chosen;
  std::memcpy(static_cast<void *>(&chosen), algorithm, sizeof chosen);
  if (workspaceBytes < chosen.workspaceBytes ||
      reinterpret_cast<uintptr_t>(locate(workspace, workspaceBytes)) % 256 != 0)
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "a workspace that is too small or misaligned");
  if (chosen.reductions != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
    fault("cuBLASLt may add parts of a sum in the result's type");

  Product product{ownOf(layoutA)->at(a, own.flipsA), ownOf(layoutB)->at(b, own.flipsB),
                  ownOf(layoutD)->at(d), ownOf(layoutD)->batches, own.compute};
  StoredMatrices addend = ownOf(layoutC)->at(c);
  for (size_t index = 0;
       const StoredMatrices &each : {product.a, product.b, addend, product.result})
    if (reinterpret_cast<uintptr_t>(each.address) % chosen.alignments[index++] != 0)
      return refuse(CUBLAS_STATUS_NOT_SUPPORTED,
                    "a matrix is less aligned than the algorithm needs");
  if (addend.height != product.result.height || addend.width != product.result.width ||
      (c == d && addend.leading != product.result.leading) ||
      ownOf(layoutA)->batches != product.batches || ownOf(layoutB)->batches != product.batches ||
      ownOf(layoutC)->batches != product.batches)
    return refuse(CUBLAS_STATUS_INVALID_VALUE, "the layouts do not agree");

  double scaleOfC = scalarOf(beta, own.compute);
  if (scalarOf(alpha, own.compute) != 1 || (scaleOfC != 0 && scaleOfC != 1) ||
      (own.epilogue != CUBLASLT_EPILOGUE_DEFAULT && own.epilogue != CUBLASLT_EPILOGUE_BIAS))
    fault("only products that add a matrix or a bias are simulated");
  if (scaleOfC == 1)
    product.addend = addend;
  if (own.epilogue == CUBLASLT_EPILOGUE_BIAS)
    product.bias = {own.bias, addend.type, false, addend.height, 1, addend.height, 0};
  return queueProduct(*reinterpret_cast<cublasContext *>(handle), stream, product);
}
