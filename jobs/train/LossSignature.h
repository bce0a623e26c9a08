// What training needs to know of a program that gives a loss, read from its signature alone.
#pragma once

#include "ir/Ops.h"
#include "runtime/tensors/TensorSpec.h"

namespace mw {

struct LossSignature {
  struct Argument {
    unsigned number;
    TensorSpec spec;
  };

  /// Throws an InputError that says what the function lacks.
  explicit LossSignature(func::FuncOp function);

  /// The arguments by their roles. A buffer is state that the program itself updates, such as the
  /// running mean of a batch norm.
  std::vector<Argument> trained, frozen, buffers, data;
  /// The result that updates each buffer.
  std::vector<unsigned> bufferUpdates;
  /// The argument that takes a new random integer for each row, if there is one.
  std::optional<Argument> dropoutKeys;

  /// The result that is the loss. With `targets` it is a sum over so many of them, and otherwise a
  /// mean.
  unsigned loss = 0;
  std::optional<unsigned> targets;
  /// The result `expert_loads`: for each layer, the tokens that chose each expert.
  std::optional<unsigned> expertLoads;

  /// The first dimension of all data.
  int64_t rows = 0;
};

} // namespace mw
