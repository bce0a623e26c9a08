// A tensor in a file, whose elements have yet to be read.
#pragma once

#include "runtime/tensors/HostTensor.h"

#include <functional>
#include <map>

namespace mw {

/// It keeps its file open.
struct StoredTensor {
  DType dtype = DType::F32;
  Shape shape;
  std::function<HostTensor()> read;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// How a file holds elements. Unsigned integers of 16 bits or more have no DType: they are stored
/// like the signed ones of their width, and read as i64.
struct Encoding {
  DType dtype;
  bool isUnsigned = false;

  /// Nothing if a size is negative or the product overflows.
  std::optional<int64_t> bytesOf(const Shape &shape) const;

  /// The tensor whose bytes `load` gives.
  StoredTensor decode(Shape shape, std::function<std::shared_ptr<std::byte>()> load) const;
};

} // namespace mw
