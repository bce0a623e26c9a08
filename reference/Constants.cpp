// Reads numbers and dense tensors out of attributes.
#include "reference/Constants.h"

#include "ir/Types.h"
#include "reference/Operations.h"
#include "reference/numerics/Movement.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace mw::reference {

static HostTensor fromBytes(Operation *owner, ShapedType type, ArrayRef<char> bytes) {
  DType dtype = getDType(type);
  HostTensor stored = HostTensor::allocate(dtype, type.getShape().vec());
  if (static_cast<int64_t>(bytes.size()) != stored.bytes())
    refuse(owner, "its data has " + Twine(bytes.size()) + " bytes, but its type needs " +
                      Twine(stored.bytes()));
  std::memcpy(stored.data.get(), bytes.data(), bytes.size());
  return widen(stored, dtype);
}

HostTensor evaluateConstant(Operation *owner, Attribute value) {
  if (auto number = dyn_cast<FloatAttr>(value))
    return filled({}, number.getValueAsDouble());
  if (auto number = dyn_cast<IntegerAttr>(value))
    return filled({}, Width(getDType(number.getType())).wrap(number.getValue().getZExtValue()));
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return fromBytes(owner, resource.getType(), resource.getData());

  auto dense = dyn_cast<DenseElementsAttr>(value);
  if (!dense)
    refuse(owner, "write its value as a number or as dense<...>");
  Shape shape = dense.getType().getShape().vec();
  if (dense.isSplat())
    return broadcast(evaluateConstant(owner, dense.getSplatValue<Attribute>()), shape, {});
  if (!dense.getElementType().isInteger(1))
    return fromBytes(owner, dense.getType(), dense.getRawData());
  HostTensor booleans = HostTensor::allocate(DType::I64, shape);
  llvm::copy(dense.getValues<bool>(), integers(booleans).begin());
  return booleans;
}

} // namespace mw::reference
