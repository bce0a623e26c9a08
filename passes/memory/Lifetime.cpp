#include "passes/memory/Lifetime.h"

#include "passes/Tensors.h"

namespace mw {

Value ownerOf(Value value) {
  while (isa_and_present<ReshapeOp, WaitOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

int64_t storageBytes(Value value) {
  RankedTensorType type = tensorTypeOf(value);
  return type.getNumElements() * byteWidth(getDType(type));
}

Operation *lastUser(Value owner, Block *block) {
  Operation *last = block == owner.getParentBlock() ? owner.getDefiningOp() : nullptr;
  auto note = [&](Operation *user) {
    Operation *outer = block->findAncestorOpInBlock(*user);
    if (outer && (!last || last->isBeforeInBlock(outer)))
      last = outer;
  };
  for (SmallVector<Value> pending{owner}; !pending.empty();) {
    for (Operation *user : pending.pop_back_val().getUsers()) {
      note(user);
      if (isa<ReshapeOp, WaitOp>(user))
        pending.push_back(user->getResult(0));
      else if (isa<StartOp>(user))
        llvm::for_each(user->getUsers(), note);
    }
  }
  return last;
}

size_t countUses(Value owner, Operation *op) {
  size_t uses = 0;
  op->walk([&](Operation *user) {
    uses += llvm::count_if(user->getOperands(), [&](Value each) { return ownerOf(each) == owner; });
  });
  return uses;
}

bool isPlaceable(Value owner, Block *block) {
  return isa_and_present<KernelOpInterface, StartOp, CopyOp, IfOp>(owner.getDefiningOp()) &&
         owner.getParentBlock() == block;
}

bool isDeadBefore(Value owner, Operation *op) {
  Operation *last = lastUser(owner, op->getBlock());
  return !last || last->isBeforeInBlock(op);
}

/// Whether each point of `domain` reads `owner`, in `region`, only where it writes its own result.
static bool readsInStep(Region &region, ArrayRef<int64_t> domain, Value result, Value owner) {
  Shape own = rowMajorStrides(domain);
  return llvm::all_of(region.getOps<LoadOp>(), [&](LoadOp load) {
    if (ownerOf(load.getTensor()) != owner)
      return true;
    AccessAttr access = load.getAccess();
    return !load.getDynamicOffset() && access.getOffset() == 0 &&
           byteWidth(getDType(load.getType())) == byteWidth(getDType(result.getType())) &&
           llvm::all_of(llvm::seq(domain.size()), [&](size_t dim) {
             return domain[dim] == 1 || access.getStrides()[dim] == own[dim];
           });
  });
}

bool canOverwrite(Value result, Value owner) {
  Operation *op = result.getDefiningOp();
  if (storageBytes(result) != storageBytes(owner) || lastUser(owner, op->getBlock()) != op)
    return false;
  if (auto group = dyn_cast<KernelGroupOp>(op)) {
    // The other kernels run at the same time.
    result = group.getYielded(result);
    op = result.getDefiningOp();
    if (countUses(owner, op) != countUses(owner, group))
      return false;
  }
  if (auto kernel = dyn_cast<MapKernelOp>(op))
    return kernel.getNumResults() == 1 && !kernel.getReduction() &&
           readsInStep(kernel.getBody(), kernel.getDomain(), result, owner);
  if (auto matmul = dyn_cast<MatmulKernelOp>(op))
    return llvm::none_of(matmul->getOperands(),
                         [&](Value each) { return ownerOf(each) == owner; }) &&
           readsInStep(matmul.getEpilogue(),
                       matmul.getDomain().drop_back(matmul.getContractedDims()), result, owner);
  if (auto scatter = dyn_cast<ScatterKernelOp>(op))
    return scatter.getInto() && ownerOf(scatter.getInto()) == owner && countUses(owner, op) == 1;
  if (auto gradient = dyn_cast<AttentionGradKernelOp>(op))
    return result == gradient.getQueryGrad() && gradient.getState() == owner;
  auto attention = dyn_cast<AttentionKernelOp>(op);
  if (!attention || attention.getState().empty())
    return false;
  Value counterpart = attention.getState()[cast<OpResult>(result).getResultNumber()];
  return counterpart == owner && counterpart.getType() == result.getType();
}

} // namespace mw
