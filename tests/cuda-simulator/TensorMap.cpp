// The driver's function for TMA, with the limits that cuda.h documents.

#include "TensorMap.h"

#include "Context.h"

#include <cstring>

using namespace simulator;

static uint32_t elementBytesOf(CUtensorMapDataType type) {
  switch (type) {
  case CU_TENSOR_MAP_DATA_TYPE_UINT8:
    return 1;
  case CU_TENSOR_MAP_DATA_TYPE_UINT16:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
  case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
    return 2;
  case CU_TENSOR_MAP_DATA_TYPE_UINT32:
  case CU_TENSOR_MAP_DATA_TYPE_INT32:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
    return 4;
  default:
    return 0;
  }
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *encoded, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *sizes, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  auto invalid = [](const char *why) { return refuse(CUDA_ERROR_INVALID_VALUE, why); };
  if (setting("SIMULATED_CAPABILITY", 80) < 90)
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90");
  TensorMap map{.address = reinterpret_cast<uint64_t>(address),
                .mark = TensorMap::kMark,
                .rank = rank,
                .elementBytes = elementBytesOf(type),
                .swizzleBytes = 16U << swizzle};
  if (reinterpret_cast<uintptr_t>(encoded) % 64 != 0 || map.address % 16 != 0)
    return invalid("a tensor map or its tensor is misaligned");
  if (rank == 0 || rank > map.sizes.size())
    return invalid("a tensor map has 1 to 5 dimensions");
  for (size_t dim = 0; dim < rank; ++dim) {
    if (sizes[dim] == 0 || sizes[dim] > UINT32_MAX || box[dim] == 0 || box[dim] > 256)
      return invalid("a size of a tensor map or of its box is out of range");
    if (dim > 0 && (strides[dim - 1] % 16 != 0 || strides[dim - 1] >> 40 != 0))
      return invalid("a stride of a tensor map is not a multiple of 16 under 2^40");
    if (steps[dim] != 1)
      return refuse(CUDA_ERROR_NOT_SUPPORTED, "boxes with gaps are not simulated");
    map.sizes[dim] = sizes[dim];
    map.box[dim] = box[dim];
    if (dim > 0)
      map.strides[dim - 1] = strides[dim - 1];
  }
  uint32_t rowBytes = box[0] * map.elementBytes;
  bool swizzles = swizzle != CU_TENSOR_MAP_SWIZZLE_NONE;
  if (rowBytes % 16 != 0 || (swizzles && rowBytes > map.swizzleBytes))
    return invalid("a row of a box is not a multiple of 16 bytes, or is wider than its swizzle");
  if (map.elementBytes == 0 || interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
      fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE || map.swizzleBytes > 128 ||
      (swizzles && rowBytes < map.swizzleBytes))
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "this kind of tensor map is not simulated");
  *encoded = {};
  std::memcpy(encoded, &map, sizeof(map));
  return CUDA_SUCCESS;
}
