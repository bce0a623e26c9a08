// Makes tensors wide.
#include "reference/numerics/Wide.h"

namespace mw::reference {

HostTensor widen(const HostTensor &tensor, DType declared) {
  DType wide = wideType(declared);
  bool aligned = reinterpret_cast<uintptr_t>(tensor.data.get()) % alignof(double) == 0;
  if (tensor.dtype == wide && aligned)
    return tensor;

  HostTensor result = HostTensor::allocate(wide, tensor.shape);
  convertElements(tensor.dtype, tensor.data.get(), wide, result.data.get(), tensor.size());
  if (wide == DType::I64) {
    Width width(declared);
    for (int64_t &element : integers(result))
      element = width.wrap(element);
  }
  return result;
}

} // namespace mw::reference
