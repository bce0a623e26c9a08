// What the file formats share in reading elements.
#include "runtime/tensors/StoredTensor.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace mw {

static_assert(std::endian::native == std::endian::little, "tensor files are little-endian");

std::optional<int64_t> Encoding::bytesOf(const Shape &shape) const {
  int64_t bytes = byteWidth(dtype);
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes))
      return std::nullopt;
  return bytes;
}

/// A value too large for i64 becomes the largest, so that it never passes for a negative one.
static HostTensor widenUnsigned(const HostTensor &narrow) {
  HostTensor wide = HostTensor::allocate(DType::I64, narrow.shape);
  int64_t width = byteWidth(narrow.dtype);
  auto *values = reinterpret_cast<uint64_t *>(wide.data.get());
  for (int64_t index = 0, size = wide.size(); index < size; ++index) {
    std::memcpy(values + index, narrow.data.get() + index * width, width);
    values[index] = std::min<uint64_t>(values[index], std::numeric_limits<int64_t>::max());
  }
  return wide;
}

StoredTensor Encoding::decode(Shape shape, std::function<std::shared_ptr<std::byte>()> load) const {
  auto read = [encoding = *this, shape, load = std::move(load)] {
    HostTensor tensor{encoding.dtype, shape, load()};
    return encoding.isUnsigned ? widenUnsigned(tensor) : tensor;
  };
  return {isUnsigned ? DType::I64 : dtype, std::move(shape), read};
}

} // namespace mw
