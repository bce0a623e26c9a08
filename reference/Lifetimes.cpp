// Finds each value's last use.
#include "reference/Lifetimes.h"

namespace mw::reference {

Lifetimes findLifetimes(Block &block) {
  Lifetimes lifetimes;
  auto gradients = llvm::to_vector(block.getOps<GradientOp>());
  auto record = [&](Value value, Operation *last) {
    if (!gradients.empty() && last->isBeforeInBlock(gradients.back()))
      last = gradients.back();
    for (Operation *user : value.getUsers())
      if (Operation *here = block.findAncestorOpInBlock(*user); here && last->isBeforeInBlock(here))
        last = here;
    lifetimes[last].push_back(value);
  };
  for (Value argument : block.getArguments())
    record(argument, &block.front());
  for (Operation &op : block)
    for (Value result : op.getResults())
      record(result, &op);
  return lifetimes;
}

} // namespace mw::reference
