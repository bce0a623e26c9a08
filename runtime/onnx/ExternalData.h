// The files beside a model that hold its tensors.
#pragma once

#include "runtime/tensors/MappedFile.h"

#include <map>

namespace mw::onnx {

class ExternalData {
public:
  struct Extent {
    MappedFile file;
    size_t offset;
  };

  explicit ExternalData(const MappedFile &model) : model(model) {}

  /// Where the `bytes` of a tensor are, by its entries `location`, `offset` and `length`. Throws an
  /// InputError unless they are in a regular file in the model's folder, once links are followed.
  Extent find(const std::string &tensor, const std::map<std::string, std::string> &entries,
              size_t bytes);

private:
  const MappedFile &open(const std::string &subject, const std::string &location);

  const MappedFile &model;
  std::map<std::string, MappedFile> files;
};

} // namespace mw::onnx
