#include "frontends/stablehlo/lower/CountedLoops.h"

#include "frontends/lowering/DynamicSlices.h"
#include "ir/CountedLoop.h"
#include "ir/DeadCode.h"

namespace mw::stablehlo {

constexpr StringRef kDeferredSlice = "stablehlo.dynamic_slice";
constexpr StringRef kDeferredUpdate = "stablehlo.dynamic_update_slice";

static bool is(Operation *op, StringRef name) { return op->getName().getStringRef() == name; }

static Value defer(TensorBuilder &b, StringRef name, ValueRange tensors, ValueRange starts,
                   Type type) {
  OperationState state(b.getLoc(), name, tensors, type);
  state.addOperands(starts);
  return static_cast<OpBuilder &>(b).create(state)->getResult(0);
}

Value deferDynamicSlice(TensorBuilder &b, Value input, ValueRange starts, ArrayRef<int64_t> shape) {
  return defer(b, kDeferredSlice, input, starts, typeOf(input).clone(shape));
}

Value deferDynamicUpdate(TensorBuilder &b, Value input, Value update, ValueRange starts) {
  return defer(b, kDeferredUpdate, {input, update}, starts, input.getType());
}

static void replace(Operation *op, Value replacement) {
  op->getResult(0).replaceAllUsesWith(replacement);
  op->erase();
}

void expandDynamicSlices(func::FuncOp function) {
  function.walk([](Operation *op) {
    TensorBuilder b(op);
    OperandRange operands = op->getOperands();
    if (is(op, kDeferredSlice))
      replace(op, dynamicSlice(b, operands[0], operands.drop_front(), shapeOf(op->getResult(0))));
    else if (is(op, kDeferredUpdate))
      replace(op, dynamicUpdateSlice(b, operands[0], operands[1], operands.drop_front(2)));
  });
}

namespace {

/// An integer that is `first` in the first iteration, and grows by `step` in each.
struct Progression {
  int64_t first, step;

  int64_t at(int64_t iteration) const { return first + step * iteration; }
};

/// How a box moves through a tensor: along `dim` by its own size, so that all iterations together
/// cover the box `covered` at `offsets`.
struct Traversal {
  size_t dim;
  bool backwards;
  SmallVector<int64_t> offsets, covered;
};

class ScanRaiser {
public:
  ScanRaiser(TensorBuilder &b, WhileOp loop, const CountedLoop &counted)
      : b(b), loop(loop), yield(loop.getYield()), counter(counted.counter),
        counts{counted.first, counted.step}, tripCount(counted.tripCount) {}
  SmallVector<Value> raise();

private:
  std::optional<Progression> follow(Value integer, int depth = 0) const;
  std::optional<bool> decide(Value condition, int depth) const;
  std::optional<Traversal> findTraversal(Value tensor, ArrayRef<int64_t> box, ValueRange starts);
  void findSlice(Operation *op);
  bool findStack(BlockArgument carry);
  Value inScanOrder(Value stack, const Traversal &traversal);

  /// A deferred op that becomes a slice or a stack.
  struct SliceAccess {
    Operation *op;
    Traversal traversal;
  };

  TensorBuilder &b;
  WhileOp loop;
  Operation *yield;
  BlockArgument counter;
  Progression counts;
  int64_t tripCount;
  /// The direction of the first traversal that is found, in which the scan then runs.
  std::optional<bool> reverse;
  SmallVector<SliceAccess> slices, stacks;
};

} // namespace

/// How many ops deep an index is followed to the counter.
constexpr int kMaxIndexDepth = 8;

static bool fits(const Progression &values, int64_t last, Value integer) {
  unsigned bits = std::min(elementOf(integer).getIntOrFloatBitWidth(), kMaxCounterBits + 1);
  return llvm::isIntN(bits, values.first) && llvm::isIntN(kMaxCounterBits, values.step) &&
         llvm::isIntN(bits, values.at(last));
}

/// An inequality between progressions that comes out the same at both ends does so throughout.
std::optional<bool> ScanRaiser::decide(Value condition, int depth) const {
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() < arith::CmpIPredicate::slt ||
      test.getPredicate() > arith::CmpIPredicate::sge)
    return std::nullopt;
  std::optional<Progression> lhs = follow(test.getLhs(), depth), rhs = follow(test.getRhs(), depth);
  if (!lhs || !rhs)
    return std::nullopt;
  auto holdsAt = [&](int64_t iteration) {
    return arith::applyCmpPredicate(test.getPredicate(), APInt(64, lhs->at(iteration)),
                                    APInt(64, rhs->at(iteration)));
  };
  return holdsAt(0) == holdsAt(tripCount - 1) ? std::optional(holdsAt(0)) : std::nullopt;
}

std::optional<Progression> ScanRaiser::follow(Value integer, int depth) const {
  if (integer == counter)
    return counts;
  if (std::optional<int64_t> constant = matchCounterConstant(integer))
    return Progression{*constant, 0};
  Operation *op = integer.getDefiningOp();
  if (++depth > kMaxIndexDepth ||
      !isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ExtSIOp, arith::TruncIOp,
                       arith::SelectOp>(op))
    return std::nullopt;
  if (isa<arith::SelectOp>(op)) {
    std::optional<bool> holds = decide(op->getOperand(0), depth);
    return holds ? follow(op->getOperand(*holds ? 1 : 2), depth) : std::nullopt;
  }

  std::optional<Progression> x = follow(op->getOperand(0), depth);
  if (x && op->getNumOperands() == 2) {
    std::optional<Progression> y = follow(op->getOperand(1), depth);
    int64_t sign = isa<arith::SubIOp>(op) ? -1 : 1;
    if (!y || (isa<arith::MulIOp>(op) && x->step != 0 && y->step != 0))
      return std::nullopt;
    x = isa<arith::MulIOp>(op)
            ? Progression{x->first * y->first, x->step * y->first + x->first * y->step}
            : Progression{x->first + sign * y->first, x->step + sign * y->step};
  }
  return x && fits(*x, tripCount - 1, integer) ? x : std::nullopt;
}

std::optional<Traversal> ScanRaiser::findTraversal(Value tensor, ArrayRef<int64_t> box,
                                                   ValueRange starts) {
  Traversal traversal{box.size()};
  for (auto [dim, start, size, whole] : llvm::enumerate(starts, box, shapeOf(tensor))) {
    std::optional<Progression> position = follow(start);
    if (!position)
      return std::nullopt;
    auto [low, high] = std::minmax({position->first, position->at(tripCount - 1)});
    if (low < 0 || high + size > whole)
      return std::nullopt;
    if (position->step != 0) {
      if (std::abs(position->step) != size || std::exchange(traversal.dim, dim) != box.size())
        return std::nullopt;
      traversal.backwards = position->step < 0;
    }
    traversal.offsets.push_back(low);
    traversal.covered.push_back(high + size - low);
  }
  if (traversal.dim == box.size())
    return std::nullopt;
  reverse = reverse.value_or(traversal.backwards);
  return traversal;
}

void ScanRaiser::findSlice(Operation *op) {
  if (!is(op, kDeferredSlice) || loop.getRegion().isAncestor(op->getOperand(0).getParentRegion()))
    return;
  if (std::optional<Traversal> traversal = findTraversal(
          op->getOperand(0), shapeOf(op->getResult(0)), op->getOperands().drop_front()))
    slices.push_back({op, *traversal});
}

/// Whether all that the loop does with a carry is to overwrite the whole of it, slice by slice.
bool ScanRaiser::findStack(BlockArgument carry) {
  Value next = yield->getOperand(carry.getArgNumber());
  Operation *op = next.getDefiningOp();
  if (!op || !is(op, kDeferredUpdate) || op->getOperand(0) != carry || !carry.hasOneUse() ||
      !next.hasOneUse())
    return false;
  std::optional<Traversal> traversal =
      findTraversal(carry, shapeOf(op->getOperand(1)), op->getOperands().drop_front(2));
  if (!traversal || ArrayRef(traversal->covered) != shapeOf(carry))
    return false;
  stacks.push_back({op, *traversal});
  return true;
}

Value ScanRaiser::inScanOrder(Value stack, const Traversal &traversal) {
  return traversal.backwards == *reverse ? stack
                                         : ReverseOp::create(b, stack, ArrayRef<int64_t>{0});
}

/// The shape of the covered box with the traversed dimension split into the trip count and the
/// box's own size, which is left out if it is 1. Also the permutation that puts the iterations
/// first.
static std::pair<SmallVector<int64_t>, SmallVector<int64_t>>
splitByIterations(const Traversal &traversal, int64_t tripCount) {
  SmallVector<int64_t> shape = traversal.covered;
  if (int64_t size = std::exchange(shape[traversal.dim], tripCount) / tripCount; size > 1)
    shape.insert(shape.begin() + traversal.dim + 1, size);
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
  std::rotate(order.begin(), order.begin() + traversal.dim, order.begin() + traversal.dim + 1);
  return {shape, order};
}

SmallVector<Value> ScanRaiser::raise() {
  loop.walk([&](Operation *op) { findSlice(op); });
  SmallVector<unsigned> kept;
  SmallVector<Value> inits, sliced, yielded;
  for (BlockArgument carry : loop.getCarries().drop_front())
    if (!findStack(carry))
      kept.push_back(carry.getArgNumber());

  // Erasing the deferred ops may leave the counter unused.
  for (const auto &[op, traversal] : slices) {
    auto [shape, order] = splitByIterations(traversal, tripCount);
    Value covered = b.slice(op->getOperand(0), traversal.offsets, traversal.covered);
    sliced.push_back(inScanOrder(b.transpose(b.reshape(covered, shape), order), traversal));
    Value slice =
        loop.getBody()->addArgument(ScanOp::sliceType(sliced.back().getType()), op->getLoc());
    replace(op, TensorBuilder(op).reshape(slice, shapeOf(op->getResult(0))));
  }
  SmallVector<Type> stackTypes;
  SmallVector<unsigned> stacked;
  for (const auto &[op, traversal] : stacks) {
    auto [shape, order] = splitByIterations(traversal, tripCount);
    shape.erase(shape.begin() + traversal.dim);
    stacked.push_back(cast<BlockArgument>(op->getOperand(0)).getArgNumber());
    replace(op, TensorBuilder(op).reshape(op->getOperand(1), shape));
    shape.insert(shape.begin(), tripCount);
    stackTypes.push_back(RankedTensorType::get(shape, elementOf(loop.getResult(stacked.back()))));
  }
  yield->setOperand(0, loop.getInits().front());
  eraseDeadOps(loop);
  if (counter.hasOneUse() && yield->getOperand(counter.getArgNumber()).hasOneUse())
    llvm::erase(kept, counter.getArgNumber());

  for (unsigned index : kept)
    inits.push_back(loop.getInits()[index]);
  auto scan = ScanOp::create(b, tripCount, inits, sliced, stackTypes, reverse.value_or(false));
  Block &body = *loop.getBody();
  for (auto [index, carry] : llvm::zip(kept, scan.getCarries()))
    body.getArgument(index).replaceAllUsesWith(carry);
  for (auto [old, slice] :
       llvm::zip(body.getArguments().take_back(sliced.size()), scan.getSlices()))
    old.replaceAllUsesWith(slice);
  for (unsigned index : llvm::concat<unsigned>(kept, stacked))
    yielded.push_back(yield->getOperand(index));
  Operation *advance = yield->getOperand(counter.getArgNumber()).getDefiningOp();
  yield->setOperands(yielded);
  if (advance->use_empty())
    advance->erase();
  scan.getBody()->getOperations().splice(scan.getBody()->end(), body.getOperations());

  SmallVector<Value> results(loop.getNumResults());
  for (auto [index, last] : llvm::zip(kept, scan.getResults()))
    results[index] = last;
  results[counter.getArgNumber()] =
      b.constantLike(counter, static_cast<double>(counts.at(tripCount)));
  for (auto [index, access, stack] : llvm::zip(stacked, stacks, scan.getStacks())) {
    auto [shape, order] = splitByIterations(access.traversal, tripCount);
    results[index] = b.reshape(b.broadcast(inScanOrder(stack, access.traversal), shape, order),
                               access.traversal.covered);
  }
  loop.erase();
  return results;
}

SmallVector<Value> raiseCountedLoop(TensorBuilder &b, WhileOp loop) {
  std::optional<CountedLoop> counted = matchCountedLoop(loop);
  return counted ? ScanRaiser(b, loop, *counted).raise() : SmallVector<Value>(loop.getResults());
}

} // namespace mw::stablehlo
