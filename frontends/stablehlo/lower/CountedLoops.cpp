#include "frontends/stablehlo/lower/CountedLoops.h"

#include "frontends/lowering/Indexing.h"

#include "ir/CountedLoop.h"
#include "mlir/IR/Iterators.h"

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

/// An integer that is `first` in the first turn, and grows by `step` in each.
struct Progression {
  int64_t first, step;

  int64_t at(int64_t turn) const { return first + step * turn; }
};

/// How a box moves through a tensor: along `dim` by its own size, so that all turns together cover
/// the box `covered` at `offsets`.
struct Sweep {
  size_t dim;
  bool backwards;
  SmallVector<int64_t> offsets, covered;
};

class Raiser {
public:
  Raiser(TensorBuilder &b, WhileOp loop) : b(b), loop(loop), yield(loop.getYield()) {}

  bool findCounter();
  SmallVector<Value> raise();

private:
  std::optional<Progression> follow(Value integer, int depth = 0) const;
  std::optional<bool> decide(Value condition, int depth) const;
  std::optional<Sweep> findSweep(Value tensor, ArrayRef<int64_t> box, ValueRange starts);
  void findSlice(Operation *op);
  bool findStack(BlockArgument carry);
  Value turned(Value stack, const Sweep &sweep);

  /// A deferred op that becomes a slice or a stack.
  struct Access {
    Operation *op;
    Sweep sweep;
  };

  TensorBuilder &b;
  WhileOp loop;
  Operation *yield;
  BlockArgument counter;
  Progression counts{};
  int64_t turns = 0;
  /// The direction of the first sweep that is found, in which the scan then runs.
  std::optional<bool> reverse;
  SmallVector<Access> slices, stacks;
};

} // namespace

constexpr int kMaxDepth = 8;

static bool fits(const Progression &values, int64_t last, Value integer) {
  unsigned bits = std::min(elementOf(integer).getIntOrFloatBitWidth(), kMaxCounterBits + 1);
  return llvm::isIntN(bits, values.first) && llvm::isIntN(kMaxCounterBits, values.step) &&
         llvm::isIntN(bits, values.at(last));
}

bool Raiser::findCounter() {
  std::optional<CountedLoop> counted = matchCountedLoop(loop);
  if (!counted)
    return false;
  counter = counted->counter;
  counts = {counted->first, counted->step};
  turns = counted->tripCount;
  return true;
}

/// An inequality between progressions that comes out the same at both ends does so throughout.
std::optional<bool> Raiser::decide(Value condition, int depth) const {
  auto test = condition.getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() < arith::CmpIPredicate::slt ||
      test.getPredicate() > arith::CmpIPredicate::sge)
    return std::nullopt;
  std::optional<Progression> lhs = follow(test.getLhs(), depth), rhs = follow(test.getRhs(), depth);
  if (!lhs || !rhs)
    return std::nullopt;
  auto holdsAt = [&](int64_t turn) {
    return arith::applyCmpPredicate(test.getPredicate(), APInt(64, lhs->at(turn)),
                                    APInt(64, rhs->at(turn)));
  };
  return holdsAt(0) == holdsAt(turns - 1) ? std::optional(holdsAt(0)) : std::nullopt;
}

std::optional<Progression> Raiser::follow(Value integer, int depth) const {
  if (integer == counter)
    return counts;
  if (std::optional<int64_t> constant = matchCounterConstant(integer))
    return Progression{*constant, 0};
  Operation *op = integer.getDefiningOp();
  if (++depth > kMaxDepth || !isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                                              arith::ExtSIOp, arith::TruncIOp, arith::SelectOp>(op))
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
  return x && fits(*x, turns - 1, integer) ? x : std::nullopt;
}

std::optional<Sweep> Raiser::findSweep(Value tensor, ArrayRef<int64_t> box, ValueRange starts) {
  Sweep sweep{box.size()};
  for (auto [dim, start, size, whole] : llvm::enumerate(starts, box, shapeOf(tensor))) {
    std::optional<Progression> place = follow(start);
    if (!place)
      return std::nullopt;
    auto [low, high] = std::minmax({place->first, place->at(turns - 1)});
    if (low < 0 || high + size > whole)
      return std::nullopt;
    if (place->step != 0) {
      if (std::abs(place->step) != size || std::exchange(sweep.dim, dim) != box.size())
        return std::nullopt;
      sweep.backwards = place->step < 0;
    }
    sweep.offsets.push_back(low);
    sweep.covered.push_back(high + size - low);
  }
  if (sweep.dim == box.size())
    return std::nullopt;
  reverse = reverse.value_or(sweep.backwards);
  return sweep;
}

void Raiser::findSlice(Operation *op) {
  if (!is(op, kDeferredSlice) || loop.getRegion().isAncestor(op->getOperand(0).getParentRegion()))
    return;
  if (std::optional<Sweep> sweep =
          findSweep(op->getOperand(0), shapeOf(op->getResult(0)), op->getOperands().drop_front()))
    slices.push_back({op, *sweep});
}

/// Whether all that the loop does with a carry is to overwrite the whole of it, piece by piece.
bool Raiser::findStack(BlockArgument carry) {
  Value next = yield->getOperand(carry.getArgNumber());
  Operation *op = next.getDefiningOp();
  if (!op || !is(op, kDeferredUpdate) || op->getOperand(0) != carry || !carry.hasOneUse() ||
      !next.hasOneUse())
    return false;
  std::optional<Sweep> sweep =
      findSweep(carry, shapeOf(op->getOperand(1)), op->getOperands().drop_front(2));
  if (!sweep || ArrayRef(sweep->covered) != shapeOf(carry))
    return false;
  stacks.push_back({op, *sweep});
  return true;
}

Value Raiser::turned(Value stack, const Sweep &sweep) {
  return sweep.backwards == *reverse ? stack : ReverseOp::create(b, stack, ArrayRef<int64_t>{0});
}

/// The sweep's covered box with its dimension in two, the turns and the box's own size, of which
/// the second is left out if it is 1. The order then puts the turns first.
static std::pair<SmallVector<int64_t>, SmallVector<int64_t>> foldedByTurns(const Sweep &sweep,
                                                                           int64_t turns) {
  SmallVector<int64_t> shape = sweep.covered;
  if (int64_t size = std::exchange(shape[sweep.dim], turns) / turns; size > 1)
    shape.insert(shape.begin() + sweep.dim + 1, size);
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
  std::rotate(order.begin(), order.begin() + sweep.dim, order.begin() + sweep.dim + 1);
  return {shape, order};
}

SmallVector<Value> Raiser::raise() {
  loop.walk([&](Operation *op) { findSlice(op); });
  SmallVector<unsigned> kept;
  SmallVector<Value> inits, sliced, yielded;
  for (BlockArgument carry : loop.getCarries().drop_front())
    if (!findStack(carry))
      kept.push_back(carry.getArgNumber());

  // The deferred ops go, and with them maybe all that needs the counter.
  for (const auto &[op, sweep] : slices) {
    auto [shape, order] = foldedByTurns(sweep, turns);
    Value covered = b.slice(op->getOperand(0), sweep.offsets, sweep.covered);
    sliced.push_back(turned(b.transpose(b.reshape(covered, shape), order), sweep));
    Value slice =
        loop.getBody()->addArgument(ScanOp::sliceType(sliced.back().getType()), op->getLoc());
    replace(op, TensorBuilder(op).reshape(slice, shapeOf(op->getResult(0))));
  }
  SmallVector<Type> stackTypes;
  SmallVector<unsigned> stacked;
  for (const auto &[op, sweep] : stacks) {
    auto [shape, order] = foldedByTurns(sweep, turns);
    shape.erase(shape.begin() + sweep.dim);
    stacked.push_back(cast<BlockArgument>(op->getOperand(0)).getArgNumber());
    replace(op, TensorBuilder(op).reshape(op->getOperand(1), shape));
    shape.insert(shape.begin(), turns);
    stackTypes.push_back(RankedTensorType::get(shape, elementOf(loop.getResult(stacked.back()))));
  }
  yield->setOperand(0, loop.getInits().front());
  loop.getBody()->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
  if (counter.hasOneUse() && yield->getOperand(counter.getArgNumber()).hasOneUse())
    llvm::erase(kept, counter.getArgNumber());

  for (unsigned index : kept)
    inits.push_back(loop.getInits()[index]);
  auto scan = ScanOp::create(b, turns, inits, sliced, stackTypes, reverse.value_or(false));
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
  results[counter.getArgNumber()] = b.constantLike(counter, static_cast<double>(counts.at(turns)));
  for (auto [index, access, stack] : llvm::zip(stacked, stacks, scan.getStacks())) {
    auto [shape, order] = foldedByTurns(access.sweep, turns);
    results[index] =
        b.reshape(b.broadcast(turned(stack, access.sweep), shape, order), access.sweep.covered);
  }
  loop.erase();
  return results;
}

SmallVector<Value> raiseCountedLoop(TensorBuilder &b, WhileOp loop) {
  Raiser raiser(b, loop);
  return raiser.findCounter() ? raiser.raise() : SmallVector<Value>(loop.getResults());
}

} // namespace mw::stablehlo
