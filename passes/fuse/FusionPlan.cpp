#include "passes/fuse/FusionPlan.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SetVector.h"

namespace mw {

/// The longest chain of ops in one kernel.
constexpr size_t kMaxDepth = 64;

/// Whether `use` may read any element of the tensor, and not just one that its position gives.
static bool readsByAddress(OpOperand &use) {
  if (auto update = dyn_cast<UpdateOp>(use.getOwner()))
    return &use == &update.getTableMutable();
  return isa<GatherOp, PadOp>(use.getOwner()) && use.getOperandNumber() == 0;
}

static bool repeatsElements(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isa<ScatterOp, UpdateOp>(user))
    return rankOf(use.get()) < rankOf(user->getOperand(0));
  return isa<BroadcastOp, GatherOp>(user) &&
         typeOf(user->getResult(0)).getNumElements() > typeOf(use.get()).getNumElements();
}

FusionPlan::FusionPlan(func::FuncOp function) {
  function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) { plan(op); });
}

FusionPlan::Need FusionPlan::needOf(Value value) const {
  Need need;
  for (OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    bool computes = isPointwise(user) || isView(user) || user->hasTrait<trait::FusesOperands>();
    need.stored |= !computes || readsByAddress(use) || repeatsElements(use) ||
                   user->getBlock() != value.getParentBlock();
    auto outer = inlined.find(user);
    if (outer == inlined.end()) {
      need.kernels.insert(user);
      continue;
    }
    need.kernels.insert_range(outer->second.kernels);
    need.stored |= isView(user) && outer->second.stored;
    need.depth = std::max(need.depth, outer->second.depth + 1);
  }
  return need;
}

void FusionPlan::plan(Operation *op) {
  if (op->getNumResults() != 1 || (!isPointwise(op) && !isView(op)))
    return;
  Need need = needOf(op->getResult(0));
  bool widens = isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op);
  if (isView(op) || isGenerated(op) ||
      (!need.stored && need.depth < kMaxDepth && (need.kernels.size() == 1 || widens)))
    inlined[op] = need;
}

EinsumOp FusionPlan::findMatmul(Operation *root) const {
  if (!isElementwise(root))
    return nullptr;
  // The ops that the kernel computes at its own point, and the einsums that feed them.
  llvm::SetVector<Operation *> aligned;
  SmallVector<EinsumOp> feeders;
  aligned.insert(root);
  for (size_t next = 0; next < aligned.size(); ++next) {
    for (Value operand : aligned[next]->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (auto einsum = dyn_cast_if_present<EinsumOp>(producer))
        feeders.push_back(einsum);
      else if (producer && isElementwise(producer) && isInlined(producer) &&
               inlined.at(producer).kernels.size() == 1 &&
               llvm::all_of(producer->getUsers(), isElementwise))
        aligned.insert(producer);
    }
  }

  EinsumOp latest;
  for (EinsumOp einsum : feeders)
    if (einsum->getBlock() == root->getBlock() && (!latest || latest->isBeforeInBlock(einsum)) &&
        llvm::all_of(einsum->getUsers(), [&](Operation *user) { return aligned.contains(user); }))
      latest = einsum;
  return latest;
}

} // namespace mw
