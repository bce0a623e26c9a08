// Builds an entry function that gains each argument as the graph first needs it.
#pragma once

#include "ir/TensorBuilder.h"
#include "runtime/tensors/TensorSpec.h"

namespace mw {

class FunctionBuilder : public TensorBuilder {
public:
  explicit FunctionBuilder(ModuleOp module);

  /// Gives the ops that follow the location of a module, such as "model.layers.{}.mlp".
  void locate(StringRef path);

  /// `axes` has a logical name for each dimension; an empty one leaves it unnamed. Weights come
  /// after all other arguments.
  BlockArgument addInput(const TensorSpec &spec, ArrayRef<std::string> axes);
  void addResult(Value value, StringRef name, ArrayRef<std::string> axes);
  /// Makes `next` a result that updates `old` in place. No input may be added afterwards.
  void addUpdate(BlockArgument old, Value next);

  func::FuncOp entry() const { return function; }

private:
  DictionaryAttr describe(StringRef name, ArrayRef<std::string> axes);

  func::FuncOp function;
  func::ReturnOp results;
  unsigned firstWeight = 0;
};

} // namespace mw
