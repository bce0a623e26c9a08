#include "passes/fuse/FusionPlan.h"

#include "llvm/ADT/SetVector.h"
#include "mlir/IR/Iterators.h"

namespace mw {

/// The longest chain of ops in one kernel.
constexpr size_t kMaxDepth = 64;

/// The most arithmetic, in additions, that other kernels may spend on an element in all, and that
/// one kernel may spend once for each row.
constexpr int64_t kMostRecomputed = 96, kMostForRow = 16;

FusionPlan::FusionPlan(func::FuncOp function) : recomputability(function) {
  function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) { plan(op); });
}

FusionPlan::Repetition FusionPlan::repetitionOf(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isa<ScatterOp, UpdateOp>(user))
    return rankOf(use.get()) < rankOf(user->getOperand(0)) ? Repetition::Anyhow : Repetition::Once;
  if (!isa<BroadcastOp, GatherOp>(user) ||
      typeOf(user->getResult(0)).getNumElements() <= typeOf(use.get()).getNumElements())
    return Repetition::Once;
  constexpr int64_t kShortestRow = 32;
  auto broadcast = dyn_cast<BroadcastOp>(user);
  if (!broadcast || shapeOf(broadcast).back() < kShortestRow)
    return Repetition::Anyhow;
  for (auto [dim, size] : llvm::zip(broadcast.getDims(), shapeOf(use.get())))
    if (size > 1 && dim + 1 == typeOf(broadcast).getRank())
      return Repetition::Anyhow;
  return Repetition::AlongRows;
}

FusionPlan::Need FusionPlan::needOf(Value value) const {
  Need need;
  for (OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    need.stored |= needsStoredOperand(use);
    need.repetition = std::max(need.repetition, repetitionOf(use));
    auto outer = inlined.find(user);
    if (outer == inlined.end()) {
      need.kernels.insert(user);
      continue;
    }
    need.kernels.insert_range(outer->second.kernels);
    need.stored |= isView(user) && outer->second.stored;
    need.repetition = std::max(need.repetition, outer->second.repetition);
    need.depth = std::max(need.depth, outer->second.depth + 1);
    need.recomputed = value.hasOneUse() && outer->second.recomputed && !isWideningCast(user) &&
                      !isa<BroadcastOp>(user);
  }
  return need;
}

bool FusionPlan::isWorthRecomputing(Operation *op, const Need &need) const {
  std::optional<int64_t> cost = recomputability.costOf(op);
  if (!cost || (*cost > 1 && *cost * (std::ssize(need.kernels) - 1) > kMostRecomputed))
    return false;
  return need.repetition == Repetition::Once ||
         *cost <= (need.repetition == Repetition::AlongRows ? kMostForRow : 1);
}

static bool addsProduct(Operation *op) {
  return isa<arith::AddFOp>(op) && llvm::any_of(op->getOperands(), [](Value term) {
           return term.getDefiningOp<Contraction>() && term.hasOneUse();
         });
}

/// In a sum of several products, each is best added by its own matmul.
static bool isRunningSum(Operation *op) {
  return addsProduct(op) && op->hasOneUse() && addsProduct(*op->user_begin());
}

void FusionPlan::plan(Operation *op) {
  if (op->getNumResults() != 1 || (!isPointwise(op) && !isView(op)))
    return;
  Need need = needOf(op->getResult(0));
  if (!isView(op) && !isGenerated(op)) {
    if (need.stored || need.depth >= kMaxDepth || isRunningSum(op))
      return;
    bool isUsedOnce = need.repetition == Repetition::Once;
    if (!isUsedOnce || (need.kernels.size() != 1 && !isWideningCast(op))) {
      need.recomputed = need.recomputed || isWorthRecomputing(op, need);
      if (!need.recomputed)
        return;
    }
  }
  inlined[op] = need;
}

Contraction FusionPlan::findMatmul(Operation *root) const {
  if (!isElementwise(root))
    return nullptr;
  // The ops that the kernel computes at its own point, and the einsums that feed them.
  llvm::SetVector<Operation *> aligned;
  SmallVector<Contraction> feeders;
  aligned.insert(root);
  for (size_t next = 0; next < aligned.size(); ++next) {
    for (Value operand : aligned[next]->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (auto einsum = dyn_cast_if_present<Contraction>(producer))
        feeders.push_back(einsum);
      else if (producer && isElementwise(producer) && isInlined(producer) &&
               inlined.at(producer).kernels.size() == 1 &&
               llvm::all_of(producer->getUsers(), isElementwise))
        aligned.insert(producer);
    }
  }

  Contraction latest;
  for (Contraction einsum : feeders)
    if (einsum->getBlock() == root->getBlock() && (!latest || latest->isBeforeInBlock(einsum)) &&
        llvm::all_of(einsum->getUsers(), [&](Operation *user) { return aligned.contains(user); }))
      latest = einsum;
  return latest;
}

} // namespace mw
