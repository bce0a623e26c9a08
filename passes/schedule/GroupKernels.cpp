// Lets small, independent kernels share a launch.
//
// A kernel only ever moves up, so its operands live no longer than before. This runs after
// mw-insert-copies, and leaves true all that that pass relied on.

#include "passes/Passes.h"
#include "passes/memory/Lifetime.h"
#include "passes/memory/Updates.h"

namespace mw {

#define GEN_PASS_DEF_GROUPKERNELS
#include "passes/Passes.h.inc"

namespace {

/// A kernel that writes more elements takes longer than its launch.
constexpr int64_t kMostPointsInGroup = 1 << 18;
constexpr size_t kMostKernelsInGroup = 8;
/// How many ops a kernel may move up past.
constexpr int kMostOpsPassed = 16;

int64_t pointsOf(Operation *kernel) {
  auto scatter = dyn_cast<ScatterKernelOp>(kernel);
  return scatter ? elementCount(scatter.getDomain())
                 : typeOf(kernel->getResult(0)).getNumElements();
}

bool readsOnlyArguments(KernelOpInterface kernel) {
  return isa<func::FuncOp>(kernel->getParentOp()) &&
         llvm::all_of(kernel.getBuffers(), [&](Value buffer) {
           return buffer.getDefiningOp() == kernel || isa<BlockArgument>(ownerOf(buffer));
         });
}

/// Whether a loop or a branch dictates the memory of `value`.
bool isYielded(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation *user) {
    return isa<YieldOp>(user) || (isa<ReshapeOp>(user) && isYielded(user->getResult(0)));
  });
}

/// Moves the reshapes through which `kernel` reads, if they come after `place`, to before it.
void hoistReshapes(KernelOpInterface kernel, Operation *place) {
  SmallVector<Operation *> needed;
  for (Value buffer : kernel.getBuffers())
    for (; buffer.getDefiningOp<ReshapeOp>(); buffer = buffer.getDefiningOp()->getOperand(0))
      needed.push_back(buffer.getDefiningOp());
  for (Operation &op :
       llvm::make_early_inc_range(llvm::make_range(place->getIterator(), kernel->getIterator())))
    if (llvm::is_contained(needed, &op))
      op.moveBefore(place);
}

void wrapInGroup(ArrayRef<Operation *> kernels) {
  auto results =
      llvm::map_to_vector(kernels, [](Operation *op) -> Value { return op->getResult(0); });
  OpBuilder b(kernels.front());
  auto group = KernelGroupOp::create(b, kernels.front()->getLoc(), ValueRange(results).getTypes());
  group->setDiscardableAttrs(kernels.front()->getDiscardableAttrDictionary());
  Block *body = b.createBlock(&group.getRegion());
  for (auto [kernel, result] : llvm::zip(kernels, group.getResults())) {
    kernel->getResult(0).replaceAllUsesWith(result);
    kernel->moveBefore(body, body->end());
  }
  YieldOp::create(b, group.getLoc(), results);
}

class KernelGrouper {
public:
  explicit KernelGrouper(const UpdatePlan &updates) : updates(updates) {}

  /// Kernels come in program order. The members of a group follow one another.
  void add(KernelOpInterface kernel) {
    Operation *leader = findLeader(kernel);
    if (leader) {
      hoistReshapes(kernel, leader);
      kernel->moveAfter(groups[leader].back());
    }
    groups[leader ? leader : kernel.getOperation()].push_back(kernel);
  }

  void wrapGroups() {
    for (const auto &[leader, kernels] : groups)
      if (kernels.size() > 1)
        wrapInGroup(kernels);
  }

private:
  /// The first kernel of the earliest group that `kernel` can join, or null.
  Operation *findLeader(KernelOpInterface kernel) {
    Value result = kernel->getResult(0), overwritten = updates.heirs.lookup(result);
    if (!overwritten && isYielded(result))
      return nullptr;
    SmallVector<Operation *> producers;
    for (Value buffer : kernel.getBuffers())
      producers.push_back(ownerOf(buffer).getDefiningOp());

    Operation *leader = nullptr, *op = kernel->getPrevNode();
    for (int passed = 0; op && passed < kMostOpsPassed; op = op->getPrevNode(), ++passed) {
      if (isa<ReshapeOp>(op))
        continue;
      if (!isa<KernelOpInterface>(op) || llvm::is_contained(producers, op) ||
          (overwritten && countUses(overwritten, op) > 0))
        break;
      if (auto *group = groups.find(op);
          group != groups.end() && group->second.size() < kMostKernelsInGroup)
        leader = op;
    }
    return leader;
  }

  const UpdatePlan &updates;
  llvm::MapVector<Operation *, SmallVector<Operation *>> groups;
};

struct GroupKernels : impl::GroupKernelsBase<GroupKernels> {
  KernelPredicate canShareLaunch = [](KernelOpInterface) { return true; };

  void runOnOperation() override {
    FailureOr<UpdatePlan> updates = planUpdates(getOperation());
    if (failed(updates))
      return signalPassFailure();
    SmallVector<KernelOpInterface> kernels;
    getOperation().walk([&](KernelOpInterface op) {
      if (op->getNumResults() != 1 || !canShareLaunch(op))
        return;
      // Casts and updates of weights are grouped at any size, so that a step has the same launches
      // on every mesh. Their results take no memory that the step would not soon hold anyway.
      bool isOnWeights = isa<MapKernelOp>(op) &&
                         (readsOnlyArguments(op) || updates->heirs.contains(op->getResult(0)));
      if (isOnWeights || pointsOf(op) <= kMostPointsInGroup)
        kernels.push_back(op);
    });
    KernelGrouper grouper(*updates);
    for (KernelOpInterface kernel : kernels)
      grouper.add(kernel);
    grouper.wrapGroups();
  }
};

} // namespace

std::unique_ptr<Pass> createGroupKernels(KernelPredicate canShareLaunch) {
  auto pass = std::make_unique<GroupKernels>();
  pass->canShareLaunch = std::move(canShareLaunch);
  return pass;
}

} // namespace mw
