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
  /// If its type is not supported: the error for whoever asks for it. The other members are then
  /// unset, unless it `isFloat8`, whose codes they give as bytes.
  std::string obstacle;
  bool isFloat8 = false;

  /// The tensor whose bytes `load` gives.
  static StoredTensor lazy(DType dtype, Shape shape,
                           std::function<std::shared_ptr<std::byte>()> load);
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// Null if there is no such tensor. Throws an InputError if it has an obstacle.
const StoredTensor *findUsable(const StoredTensors &tensors, std::string_view name);

/// The bytes of a tensor that a file declares. Nothing if a size is negative or the product
/// overflows.
std::optional<int64_t> declaredBytes(DType dtype, const Shape &shape);

} // namespace mw
