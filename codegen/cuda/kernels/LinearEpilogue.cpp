#include "codegen/cuda/kernels/LinearEpilogue.h"

#include "ir/Types.h"

namespace mw::cuda {

std::optional<SmallVector<LoadOp>> matchAddedTerms(MatmulKernelOp op) {
  Value sum = op.getEpilogue().getArgument(0);
  Type result = elementOf(op.getResult());
  if (result != sum.getType() && result != elementOf(op.getLhs()))
    return std::nullopt;

  SmallVector<LoadOp> terms;
  int sums = 0;
  for (SmallVector<Value> pending{op.getEpilogue().front().getTerminator()->getOperand(0)};
       !pending.empty();) {
    Value value = pending.pop_back_val();
    Operation *producer = value.getDefiningOp();
    auto load = dyn_cast_if_present<LoadOp>(producer);
    if ((value.getType() != result && value.getType() != sum.getType()) || !value.hasOneUse())
      return std::nullopt;
    if (value == sum)
      ++sums;
    else if (load && !load.getDynamicOffset() && value.getType() == result)
      terms.push_back(load);
    else if (isa<arith::AddFOp, arith::ExtFOp, arith::TruncFOp>(producer))
      llvm::append_range(pending, producer->getOperands());
    else
      return std::nullopt;
  }
  return sums == 1 ? std::optional(terms) : std::nullopt;
}

bool roundsFirst(MatmulKernelOp op) {
  return llvm::all_of(op.getEpilogue().getArgument(0).getUsers(), [&](Operation *user) {
    return isa<arith::TruncFOp>(user) && user->getResult(0).getType() == elementOf(op.getLhs());
  });
}

} // namespace mw::cuda
