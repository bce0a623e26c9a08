// Builds a model's entry function, which gains each argument as the graph first needs it.
#pragma once

#include "ir/TensorBuilder.h"
#include "runtime/tensors/Checkpoint.h"
#include "runtime/tensors/TensorSpec.h"

namespace mw {

class ModelBuilder : public TensorBuilder {
public:
  /// Weights take the names that they have in `checkpoint`, if there is one.
  ModelBuilder(ModuleOp module, const Checkpoint *checkpoint);

  /// Locates the ops that follow in the module with this path.
  void enter(StringRef path);

  /// `axes` has a logical name for each dimension; an empty one leaves it unnamed.
  Value addInput(const TensorSpec &spec, ArrayRef<std::string> axes);
  /// Within `forEachLayer`, `spec` and `axes` describe one layer's weight, and so does the result.
  Value addWeight(TensorSpec spec, std::vector<std::string> axes);
  void addResult(Value value, StringRef name, ArrayRef<std::string> axes);

  /// Makes `next` a result that updates `old` in place.
  void addUpdate(BlockArgument old, Value next);
  func::FuncOp entry() const { return function; }

  /// Scans `layer` over `count` layers, from `first` on, and gives what the last one gives.
  Value forEachLayer(int64_t count, Value first, function_ref<Value(Value)> layer);
  /// Within `forEachLayer`: the current layer's slice of `stack`, a value from outside.
  Value sliceForLayer(Value stack);

private:
  std::string nameInCheckpoint(const std::string &weight) const;
  DictionaryAttr describe(StringRef name, ArrayRef<std::string> axes);

  const Checkpoint *checkpoint;
  func::FuncOp function;
  func::ReturnOp results;
  ScanOp scan;
};

} // namespace mw
