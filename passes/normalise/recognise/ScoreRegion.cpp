#include "passes/normalise/recognise/ScoreRegion.h"

#include "ir/OpProperties.h"

#include "mlir/IR/IRMapping.h"

namespace mw::recognise {

static bool staysInRegion(Operation *op) {
  return op->getNumResults() == 1 &&
         (isElementwise(op) || isPassThrough(op) || isa<ReshapeOp, ReduceOp, SoftmaxOp>(op));
}

static std::optional<size_t> findKeyDim(Operation *op) {
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    return softmax.getDim();
  for (Operation *user : op->getUsers()) {
    if (auto sum = dyn_cast<ReduceOp>(user); sum && sum.getDims().size() == 1)
      return sum.getDims().front();
    if (std::optional<size_t> dim =
            isa<arith::ExtFOp, ConstrainOp>(user) ? findKeyDim(user) : std::nullopt)
      return dim;
  }
  return std::nullopt;
}

std::optional<ScoreRegion> ScoreRegion::around(Operation *softmax) {
  std::optional<size_t> dim = findKeyDim(softmax);
  if (!dim)
    return std::nullopt;
  std::string letters = Subscripts::alphabet(rankOf(softmax->getResult(0)));
  letters[*dim] = kKey;
  ScoreRegion region{.exponentials = {softmax->getResult(0), letters}};
  ScalarGraph graph(softmax->getLoc());
  for (Value leaf : graph.elementsIn(graph.trace({softmax->getOperand(0), letters})))
    if (const View &view = *graph.sourceOf(leaf);
        view.tensor.getDefiningOp<EinsumOp>() && view.has(kKey) &&
        view.realLetters().size() > region.product.realLetters().size())
      region.product = view;
  if (!region.product.tensor)
    return std::nullopt;

  region.values.insert(region.product.tensor);
  for (size_t next = 0; next < region.values.size(); ++next)
    for (OpOperand &use : region.values[next].getUses()) {
      if (staysInRegion(use.getOwner()))
        region.values.insert(use.getOwner()->getResult(0));
      else
        (isa<EinsumOp>(use.getOwner()) ? region.einsumUses : region.escapes).push_back(&use);
    }
  return region;
}

bool ScoreRegion::isQuadratic() const {
  auto einsum = product.tensor.getDefiningOp<EinsumOp>();
  auto [lhs, rhs, result] = einsum.getSubscripts();
  bool sharesHeads = llvm::any_of(
      result, [&](char letter) { return lhs.contains(letter) && rhs.contains(letter); });
  return (sharesHeads || lhs.size() == rhs.size()) &&
         llvm::count(shapeOf(einsum), shapeOf(einsum)[product.letters.find(kKey)]) > 1;
}

namespace {

/// Builds values of one loop's iteration again in the same iteration of another loop.
class Recomputer {
public:
  Recomputer(const ScoreRegion &region, ScanOp forward, ScanOp backward)
      : region(region), forward(forward), backward(backward),
        b(OpBuilder::atBlockBegin(backward.getBody())) {}

  void run() {
    SmallVector<std::pair<Value, Value>> slices;
    for (auto [stack, slice] : llvm::zip(backward.getSliced(), backward.getSlices()))
      if (stack.getDefiningOp() == forward &&
          cast<OpResult>(stack).getResultNumber() >= forward.getNumCarries())
        slices.emplace_back(forward.getYield()->getOperand(cast<OpResult>(stack).getResultNumber()),
                            slice);
    for (auto [value, slice] : slices)
      if (!isRecomputed(value) && !copies.contains(value))
        copies.map(value, slice);
    for (auto [value, slice] : slices)
      if (Value again = copy(value); again != slice)
        slice.replaceAllUsesWith(again);

    forward = forward.withStacked(missing);
    backward.getSlicedMutable().append(forward.getResults().take_back(missing.size()));
  }

private:
  /// The region, and the masks and the constants that are as large as its scores.
  bool isRecomputed(Value value) const {
    Operation *op = value.getDefiningOp();
    if (!op || region.values.contains(value) || isGenerated(op))
      return op != nullptr;
    // A stack's slice is written through such views, so their source is what stands for them all.
    if (isa<ReshapeOp, BroadcastOp>(op) &&
        elementCount(shapeOf(op->getOperand(0))) == elementCount(shapeOf(value)))
      return true;
    auto keys = shapeOf(region.product.tensor)[region.product.letters.find(kKey)];
    bool hasPairs =
        llvm::count(shapeOf(value), keys) >= llvm::count(shapeOf(region.product.tensor), keys) &&
        (!elementOf(value).isFloat() || isa<BroadcastOp, arith::SelectOp>(op));
    return hasPairs && (isElementwise(op) || isPassThrough(op)) && !feedsProduct(value);
  }

  bool feedsProduct(Value value) const {
    return llvm::is_contained(region.product.tensor.getDefiningOp()->getOperands(), value);
  }

  Value copy(Value value) {
    if (value.getParentBlock() != forward.getBody())
      return value;
    if (copies.contains(value))
      return copies.lookup(value);
    if (!isRecomputed(value)) {
      missing.push_back(value);
      copies.map(value, backward.getBody()->addArgument(value.getType(), value.getLoc()));
    } else {
      for (Value operand : value.getDefiningOp()->getOperands())
        copy(operand);
      b.clone(*value.getDefiningOp(), copies);
    }
    return copies.lookup(value);
  }

  const ScoreRegion &region;
  ScanOp forward, backward;
  OpBuilder b;
  IRMapping copies;
  /// What the forward loop has yet to stack.
  SmallVector<Value> missing;
};

} // namespace

bool recomputeStackedScores(const ScoreRegion &region) {
  auto forward = dyn_cast<ScanOp>(region.product.tensor.getDefiningOp()->getParentOp());
  if (!forward || region.escapes.empty())
    return false;
  ScanOp backward;
  for (OpOperand *use : region.escapes) {
    if (use->getOwner() != forward.getYield() || use->getOperandNumber() < forward.getNumCarries())
      return false;
    for (OpOperand &read : forward.getResult(use->getOperandNumber()).getUses()) {
      auto user = dyn_cast<ScanOp>(read.getOwner());
      if (!user || read.getOperandNumber() < user.getNumCarries() || (backward && user != backward))
        return false;
      backward = user;
    }
  }
  if (backward)
    Recomputer(region, forward, backward).run();
  return backward != nullptr;
}

} // namespace mw::recognise
