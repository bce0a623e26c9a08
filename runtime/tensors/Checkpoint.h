// The weights of a model, as Hugging Face lays them out in a folder.
#pragma once

#include "runtime/tensors/StoredTensor.h"

#include <filesystem>

namespace mw {

class Checkpoint {
public:
  /// Opens a folder, or one tensor file. A folder's index, if it has one, alone decides which file
  /// holds which weight; otherwise all are in `model.safetensors`. Every file is validated, and no
  /// weight is read. Throws an InputError.
  explicit Checkpoint(std::filesystem::path path);
  /// Weights that were read from a file of another kind.
  Checkpoint(std::filesystem::path path, StoredTensors tensors)
      : location(std::move(path)), tensors(std::move(tensors)) {}

  /// Adds the tensors of a PEFT adapter's folder, without their prefix. Throws an InputError.
  void addAdapter(const std::filesystem::path &folder);
  bool hasAdapter() const { return isAdapted; }

  /// Whether `folder` has an index or a `model.safetensors`, sound or not.
  static bool existsIn(const std::filesystem::path &folder);

  const std::filesystem::path &path() const { return location; }
  const StoredTensors &all() const { return tensors; }

  /// The name that `weight` has here. It may differ in its prefix: a model saved without its head
  /// has none, and one saved within a multimodal model has a longer one.
  std::optional<std::string> resolve(std::string_view weight) const;
  /// Null if `resolve` finds nothing. Throws an InputError if the weight's type is not supported.
  const StoredTensor *find(std::string_view weight) const;

private:
  void addFile(const std::filesystem::path &file);
  void addIndexed(const std::filesystem::path &index);

  std::filesystem::path location;
  StoredTensors tensors;
  bool isAdapted = false;
};

} // namespace mw
