// The function that a graph becomes: its inputs and weights as arguments, its outputs as results.
#pragma once

#include "frontends/onnx/Import.h"
#include "ir/TensorBuilder.h"
#include "runtime/onnx/Graph.h"

namespace mw::onnx {

class Signature {
public:
  /// Makes the function, and points `b` into it.
  Signature(TensorBuilder &b, const Graph &graph, const OnnxOptions &options);

  ArrayRef<std::pair<std::string, Value>> inputs() const { return named; }

  /// A weight or a constant. Those of inner graphs are always constants.
  Value addInitializer(const std::string &name, const StoredTensor &tensor, bool inner);

  /// The value of an input that decides a shape, which is then built in. Nothing for a weight, a
  /// large input or the argument of a loop. Throws an InputError if the options lack it.
  std::optional<HostTensor> absorb(BlockArgument argument);

  OnnxProgram finish(ArrayRef<Value> outputs) &&;

private:
  BlockArgument addArgument(const std::string &name, RankedTensorType type);
  std::string nameOf(BlockArgument argument);
  void dropUnneededArguments();

  TensorBuilder &b;
  const Graph &graph;
  const OnnxOptions &options;
  OnnxProgram program;
  func::FuncOp function;
  std::vector<std::pair<std::string, Value>> named;
  /// The attributes of each argument.
  std::vector<NamedAttrList> attributes;
  DenseMap<Value, HostTensor> absorbed;
};

} // namespace mw::onnx
