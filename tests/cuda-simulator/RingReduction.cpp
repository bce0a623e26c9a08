#include "tests/cuda-simulator/RingReduction.h"

#include "runtime/tensors/HostTensor.h"

#include <cmath>
#include <cstring>
#include <map>

namespace simulator {

using mw::DType;

static const std::map<ncclDataType_t, DType> kNcclTypes{
    {ncclUint8, DType::U8},    {ncclInt8, DType::I8},     {ncclInt32, DType::I32},
    {ncclInt64, DType::I64},   {ncclFloat16, DType::F16}, {ncclBfloat16, DType::BF16},
    {ncclFloat32, DType::F32}, {ncclFloat64, DType::F64}};

size_t widthOf(ncclDataType_t type) {
  return kNcclTypes.contains(type) ? mw::byteWidth(kNcclTypes.at(type)) : 0;
}

static double reduced(ncclRedOp_t operation, double a, double b) {
  return operation == ncclSum ? a + b : operation == ncclMax ? std::fmax(a, b) : std::fmin(a, b);
}

static int64_t reduced(ncclRedOp_t operation, int64_t a, int64_t b) {
  if (operation == ncclSum)
    return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return operation == ncclMax ? std::max(a, b) : std::min(a, b);
}

template <typename Wide>
static void reduceInto(std::byte *total, const std::byte *term, DType dtype, ncclRedOp_t operation,
                       size_t count) {
  constexpr DType kWide = std::is_integral_v<Wide> ? DType::I64 : DType::F64;
  std::vector<Wide> left(count), right(count);
  mw::convertElements(dtype, total, kWide, reinterpret_cast<std::byte *>(left.data()), count);
  mw::convertElements(dtype, term, kWide, reinterpret_cast<std::byte *>(right.data()), count);
  for (size_t index = 0, width = mw::byteWidth(dtype); index < count; ++index) {
    left[index] = reduced(operation, left[index], right[index]);
    if constexpr (std::is_integral_v<Wide>)
      std::memcpy(total + index * width, &left[index], width); // The low bytes, so sums wrap round.
  }
  if constexpr (!std::is_integral_v<Wide>)
    mw::convertElements(kWide, reinterpret_cast<std::byte *>(left.data()), dtype, total, count);
}

void reduceRoundRing(ncclDataType_t type, ncclRedOp_t operation, const std::byte *terms,
                     size_t stride, int ranks, int last, size_t count, std::byte *result) {
  if (count == 0)
    return;
  DType dtype = kNcclTypes.at(type);
  std::memcpy(result, terms + (last + 1) % ranks * stride, count * widthOf(type));
  for (int step = 2; step <= ranks; ++step)
    (mw::isFloat(dtype) ? reduceInto<double>
                        : reduceInto<int64_t>)(result, terms + (last + step) % ranks * stride,
                                               dtype, operation, count);
}

} // namespace simulator
