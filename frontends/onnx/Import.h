// Turns an ONNX file into a program.
#pragma once

#include "ir/Ops.h"
#include "runtime/tensors/TensorFile.h"
#include "runtime/tensors/TensorSpec.h"

namespace mw {

/// What fixes a graph's symbolic dimensions, and the inputs that decide a shape.
struct OnnxOptions {
  const TensorFile *inputs = nullptr;
  /// By the name of a dimension, or of an input with one element.
  std::map<std::string, int64_t> dims;
  std::optional<int64_t> batch, length;
};

struct OnnxProgram {
  OwningOpRef<ModuleOp> module;
  /// The inputs that are not arguments, since they are empty or their values are built in.
  std::vector<std::string> absorbedInputs;
  /// The outputs that are not results, since they have no elements.
  std::vector<TensorSpec> emptyOutputs;
  StoredTensors weights;
};

inline bool isOnnxFile(const std::filesystem::path &path) { return path.extension() == ".onnx"; }

/// Throws an InputError.
OnnxProgram importOnnx(MLIRContext &context, const std::filesystem::path &path,
                       const OnnxOptions &options);

} // namespace mw
