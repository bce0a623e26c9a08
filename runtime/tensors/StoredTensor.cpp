// What the file formats share in reading elements.
#include "runtime/tensors/StoredTensor.h"

#include "support/Error.h"

#include <bit>

namespace mw {

static_assert(std::endian::native == std::endian::little, "tensor files are little-endian");

std::optional<int64_t> declaredBytes(DType dtype, const Shape &shape) {
  // The strides of a tensor without elements must not overflow either.
  int64_t bytes = byteWidth(dtype);
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes))
      return std::nullopt;
  return elementCount(shape) == 0 ? 0 : bytes;
}

const StoredTensor *findUsable(const StoredTensors &tensors, std::string_view name) {
  auto found = tensors.find(name);
  if (found == tensors.end())
    return nullptr;
  if (!found->second.obstacle.empty())
    throw InputError(found->second.obstacle);
  return &found->second;
}

StoredTensor StoredTensor::lazy(DType dtype, Shape shape,
                                std::function<std::shared_ptr<std::byte>()> load) {
  auto read = [dtype, shape, load = std::move(load)] { return HostTensor{dtype, shape, load()}; };
  return {dtype, std::move(shape), read};
}

} // namespace mw
