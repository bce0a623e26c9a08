#include "passes/block/WideRegion.h"

#include "ir/Types.h"
#include "passes/Tensors.h"
#include "passes/block/OpWindow.h"

namespace mw {
namespace {

/// The ops whose results `op`, or an op inside it, uses.
SmallVector<Operation *> producersOf(Operation *op) {
  SmallVector<Operation *> producers;
  op->walk([&](Operation *user) {
    for (Value operand : user->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        producers.push_back(producer);
  });
  return producers;
}

class WideRegionFinder {
public:
  WideRegionFinder(Contraction seed, int64_t narrow)
      : seed(seed), narrow(narrow), window(seed), first(seed), last(seed) {}

  std::optional<WideRegion> run(size_t dim) {
    if (!isWide(seed.getResult()) || !join(seed, seed.getResult(), dim) || !followWideTensors() ||
        !closeGaps())
      return std::nullopt;
    takeEpilogues();

    WideRegion region{.dependents = outsiders(/*needed=*/false)};
    for (Operation &op : span())
      if (auto found = splits.find(&op); found != splits.end())
        region.ops.insert({&op, found->second});
    if (!llvm::all_of(splits.keys(), [&](Operation *op) { return agreesWithProducers(op); }) ||
        !savesMemory(region))
      return std::nullopt;
    return region;
  }

private:
  bool isWide(Value value) const { return 2 * elementsOf(value) > 3 * narrow; }

  bool isInside(Value value) const { return splits.contains(value.getDefiningOp()); }

  std::optional<size_t> dimOf(Value inside) const {
    return splits.at(inside.getDefiningOp()).back();
  }

  /// Adds `op`, of whose tensors `tensor` has its tokens along `dim`.
  bool join(Operation *op, Value tensor, size_t dim) {
    if (splits.contains(op))
      return true;
    std::optional<int> offset = window.offsetOf(op);
    std::optional<TokenSplit> split = offset ? splitAlong(op, tensor, dim) : std::nullopt;
    if (!split)
      return false;
    for (auto [each, along] : llvm::zip(getTensors(op), *split))
      if (along && isWide(each))
        pending.emplace_back(each, *along);
    splits[op] = *split;
    first = offset < window.offsetOf(first) ? op : first;
    last = offset > window.offsetOf(last) ? op : last;
    return true;
  }

  /// Takes in the producers of wide tensors where it can, and then all of their users.
  bool followWideTensors() {
    while (!pending.empty()) {
      auto [tensor, dim] = pending.pop_back_val();
      Operation *producer = tensor.getDefiningOp();
      if (!isInside(tensor) && (!producer || isRemade(tensor) || !join(producer, tensor, dim)))
        continue;
      for (Operation *user : tensor.getUsers())
        if (!join(user, tensor, dim))
          return false;
    }
    return true;
  }

  llvm::iterator_range<Block::iterator> span() const {
    return {first->getIterator(), std::next(last->getIterator())};
  }

  /// The other ops within the region's span that depend on it: those that it needs, or the rest.
  SmallVector<Operation *> outsiders(bool needed) const {
    DenseSet<Operation *> upstream(llvm::from_range, splits.keys()), downstream = upstream;
    for (Operation &op : llvm::reverse(span()))
      if (upstream.contains(&op))
        upstream.insert_range(producersOf(&op));
    SmallVector<Operation *> found;
    for (Operation &op : span())
      if (llvm::any_of(producersOf(&op), [&](Operation *p) { return downstream.contains(p); }) &&
          downstream.insert(&op).second && upstream.contains(&op) == needed)
        found.push_back(&op);
    return found;
  }

  /// Takes in the ops on paths that leave the region and come back, as a row's maximum does.
  bool closeGaps() {
    return llvm::all_of(outsiders(/*needed=*/true), [&](Operation *op) {
      return llvm::any_of(op->getOperands(), [&](Value operand) {
        return isInside(operand) && dimOf(operand) && join(op, operand, *dimOf(operand));
      });
    });
  }

  /// Whether `value`, which an op near the region uses, is known before the region begins.
  bool isEarlier(Value value) {
    Operation *producer = value.getDefiningOp();
    if (isRemade(value))
      return llvm::all_of(producer->getOperands(), [&](Value input) { return isEarlier(input); });
    std::optional<int> offset = producer ? window.offsetOf(producer) : std::nullopt;
    return !offset || offset < window.offsetOf(first);
  }

  /// Takes in the elementwise ops that a matmul of the region can do as it stores its result.
  void takeEpilogues() {
    for (Operation *op = first; op != last->getNextNode(); op = op->getNextNode()) {
      if (!splits.contains(op) || !op->hasOneUse() || !splits.at(op).back())
        continue;
      Operation *user = *op->user_begin();
      if (isElementwise(user) && llvm::all_of(user->getOperands(), [&](Value operand) {
            return isInside(operand) ? dimOf(operand) == splits.at(op).back() : isEarlier(operand);
          }))
        join(user, op->getResult(0), *splits.at(op).back());
    }
  }

  /// A sum over the tokens is not known before the last block, so nothing inside may use one.
  bool agreesWithProducers(Operation *op) const {
    for (auto [operand, along] : llvm::zip(op->getOperands(), splits.at(op)))
      if (isInside(operand) && (!along || along != dimOf(operand)))
        return false;
    return true;
  }

  bool savesMemory(const WideRegion &region) const {
    int64_t made = 0, kept = 0;
    for (const auto &[op, split] : region.ops) {
      Value result = op->getResult(0);
      if (split.back() && region.escapes(result)) {
        if (isWide(result) || isa<StartOp>(op))
          return false;
        kept += elementsOf(result);
      }
      if (split.back() && isa<Contraction>(op) && isWide(result))
        made += elementsOf(result);
    }
    return kept < made;
  }

  Contraction seed;
  /// The elements of the seed's tokens before it widens them.
  int64_t narrow;
  DenseMap<Operation *, TokenSplit> splits;
  OpWindow window;
  Operation *first, *last;
  SmallVector<std::pair<Value, size_t>> pending;
};

} // namespace

bool WideRegion::escapes(Value result) const {
  return llvm::any_of(result.getUsers(), [&](Operation *user) { return !ops.contains(user); });
}

std::optional<WideRegion> findWideRegion(Contraction seed, size_t dim) {
  Subscripts subscripts = seed.getSubscripts();
  Value tokens = subscripts.lhs.contains(subscripts.result[dim]) ? seed.getLhs() : seed.getRhs();
  return WideRegionFinder(seed, elementsOf(tokens)).run(dim);
}

} // namespace mw
