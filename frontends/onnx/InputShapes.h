// Fixes the sizes that a graph leaves open.
#pragma once

#include "frontends/onnx/Import.h"
#include "runtime/onnx/Graph.h"

namespace mw::onnx {

/// The shape of each input. Throws an InputError if a size stays open or is given two values, or if
/// an option applies to nothing.
std::vector<Shape> fixInputShapes(std::span<const Input> inputs, const OnnxOptions &options);

} // namespace mw::onnx
