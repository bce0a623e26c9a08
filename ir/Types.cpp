#include "ir/Types.h"

namespace mw {

/// Keeps every count of bytes, and the sum of thousands of them, within an int64_t.
constexpr double kMaxElements = 0x1p48;
constexpr int64_t kMaxRank = 16;

Type getElementType(DType dtype, MLIRContext *context) {
  switch (dtype) {
  case DType::Bool:
    return IntegerType::get(context, 1);
  case DType::F16:
    return Float16Type::get(context);
  case DType::BF16:
    return BFloat16Type::get(context);
  case DType::F32:
    return Float32Type::get(context);
  case DType::F64:
    return Float64Type::get(context);
  default:
    return IntegerType::get(context, 8 * byteWidth(dtype));
  }
}

static std::optional<DType> findDType(Type element) {
  for (DType dtype : {DType::F32, DType::I64, DType::Bool, DType::BF16, DType::F16, DType::F64,
                      DType::I32, DType::I16, DType::I8})
    if (getElementType(dtype, element.getContext()) == element)
      return dtype;
  return std::nullopt;
}

DType getDType(Type type) {
  if (std::optional<DType> dtype = findDType(getElementTypeOrSelf(type)))
    return *dtype;
  llvm_unreachable("the verifiers admit no other element type");
}

bool isSupportedScalar(Type type) { return findDType(type).has_value(); }

bool isSupportedTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getRank() > kMaxRank || !isSupportedScalar(tensor.getElementType()))
    return false;
  double elements = 1;
  for (int64_t size : tensor.getShape()) {
    if (size <= 0)
      return false;
    elements *= static_cast<double>(size);
  }
  return elements <= kMaxElements;
}

Type getAccumulatorType(Type element) {
  return element.isF16() || element.isBF16() ? Float32Type::get(element.getContext()) : element;
}

int64_t bytesOf(Value tensor) {
  return typeOf(tensor).getNumElements() * byteWidth(getDType(tensor.getType()));
}

} // namespace mw
