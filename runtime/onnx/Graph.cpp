#include "runtime/onnx/Graph.h"

#include <array>

namespace mw::onnx {

/// In the order of their numbers. Debian's Protobuf types stop at bfloat16.
constexpr std::array kDataTypes{
    "undefined",      "float32",  "uint8",        "int8",           "uint16",
    "int16",          "int32",    "int64",        "string",         "bool",
    "float16",        "float64",  "uint32",       "uint64",         "complex64",
    "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
    "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
    "uint2",          "int2"};

std::string nameOfDataType(int64_t dataType) {
  return dataType >= 0 && dataType < std::ssize(kDataTypes) ? kDataTypes[dataType]
                                                            : "type " + std::to_string(dataType);
}

std::optional<DType> toDType(int64_t dataType) {
  std::optional<DType> dtype = parseDType(nameOfDataType(dataType));
  return dtype && isUnsigned(*dtype) ? std::nullopt : dtype;
}

bool isWithinLimits(std::span<const int64_t> shape) {
  int64_t elements = 1;
  for (int64_t size : shape) {
    if (size < 0 || size > kMaxDimension || size > kMaxElements / elements)
      return false;
    elements *= std::max<int64_t>(size, 1);
  }
  return shape.size() <= kMaxRank;
}

std::string describeLimits() {
  return "a tensor has at most " + std::to_string(kMaxRank) +
         " dimensions, of sizes from 0 to 2^40, and 2^48 elements";
}

} // namespace mw::onnx
