// A file of named tensors.
#pragma once

#include "runtime/tensors/StoredTensor.h"

#include <filesystem>

namespace mw {

class TensorFile {
public:
  /// Opens a safetensors file or an `.npz` archive, whatever its name. Throws an InputError if it
  /// is malformed in any way.
  explicit TensorFile(std::filesystem::path path);
  /// Tensors that were made from a file of another kind.
  TensorFile(std::filesystem::path path, StoredTensors tensors)
      : name(std::move(path)), tensors(std::move(tensors)) {}

  const std::filesystem::path &path() const { return name; }
  std::vector<std::string> names() const;

  const StoredTensors &all() const { return tensors; }
  /// Null if there is no such tensor. Throws an InputError if its type is not supported.
  const StoredTensor *find(std::string_view tensor) const;
  /// Throws an InputError if there is no such tensor.
  const StoredTensor &at(std::string_view tensor) const;

private:
  std::filesystem::path name;
  StoredTensors tensors;
};

} // namespace mw
