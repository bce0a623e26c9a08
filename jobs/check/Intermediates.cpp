#include "jobs/check/Intermediates.h"

#include "ir/Program.h"
#include "ir/TensorBuilder.h"

namespace mw {

/// The loops around `op`, innermost first.
static SmallVector<ScanOp> loopsAround(Operation *op) {
  SmallVector<ScanOp> loops;
  for (auto loop = op->getParentOfType<ScanOp>(); loop; loop = loop->getParentOfType<ScanOp>())
    loops.push_back(loop);
  return loops;
}

bool isReachable(Operation *op) {
  Operation *parent = op->getParentOp();
  return isa<func::FuncOp>(parent) || (isa<ScanOp>(parent) && isReachable(parent));
}

/// The type that holds a `value` for each time that `op` runs.
static RankedTensorType stackedType(Value value, Operation *op) {
  Shape shape = shapeOf(value).vec();
  for (ScanOp loop : loopsAround(op))
    shape.insert(shape.begin(), loop.getTripCount());
  return typeOf(value).clone(shape);
}

namespace {

template <typename T>
struct Batches {
  int64_t bytes, room = 0;
  std::vector<SmallVector<T>> all = {};

  void add(T item, RankedTensorType type) {
    int64_t size = type.getNumElements() * byteWidth(getDType(type));
    if (size > room) {
      all.emplace_back();
      room = bytes;
    }
    all.back().push_back(item);
    room -= size;
  }
};

} // namespace

std::vector<SmallVector<Value>> batchIntermediates(func::FuncOp function, int64_t bytes) {
  Batches<Value> batches{bytes};
  function.walk([&](Operation *op) {
    bool computes = getFactorRule(op) ? !isa<arith::ConstantOp, BroadcastOp>(op)
                                      : isControlFlow(op) && !isa<ScanOp>(op);
    if (!computes || !isReachable(op))
      return;
    for (Value result : isa<AttentionOp>(op) ? op->getResults().take_front() : op->getResults())
      batches.add(result, stackedType(result, op));
  });
  return batches.all;
}

std::vector<SmallVector<OpOperand *>> batchUsesBackwards(GradientOp gradient, int64_t bytes) {
  SmallVector<OpOperand *> uses;
  gradient->getBlock()->walk(
      gradient->getBlock()->begin(), gradient->getIterator(), [&](Operation *op) {
        if (!getFactorRule(op) || !isReachable(op))
          return;
        // A gradient by one of attention's other operands would change its form.
        for (OpOperand &use : op->getOpOperands())
          if (elementOf(use.get()).isFloat() && !use.get().getDefiningOp<arith::ConstantOp>() &&
              (!isa<AttentionOp>(op) || use.getOperandNumber() < 3))
            uses.push_back(&use);
      });
  Batches<OpOperand *> batches{bytes};
  for (OpOperand *use : llvm::reverse(uses))
    batches.add(use, stackedType(use->get(), use->getOwner()));
  return batches.all;
}

static void addResult(func::FuncOp function, Value value) {
  Operation *terminator = function.front().getTerminator();
  terminator->insertOperands(terminator->getNumOperands(), value);
  unsigned index = function.getNumResults();
  (void)function.insertResult(index, value.getType(), nullptr);
  function.setResultAttr(index, kNameAttr,
                         StringAttr::get(function.getContext(), "intermediate " + Twine(index)));
}

/// Has each loop around `value` stack it.
static Value liftOutOfLoops(Value value) {
  while (auto scan = dyn_cast<ScanOp>(value.getParentBlock()->getParentOp()))
    value = scan.withStacked(value).getResults().back();
  return value;
}

OwningOpRef<ModuleOp> withResults(ModuleOp module, ArrayRef<Value> values) {
  IRMapping copies;
  OwningOpRef<ModuleOp> copy = cast<ModuleOp>(module->clone(copies));
  for (Value value : values)
    addResult(getEntry(*copy), liftOutOfLoops(copies.lookup(value)));
  return copy;
}

std::pair<BlockArgument, Value> addStackedArgument(func::FuncOp function, Value like,
                                                   Operation *op) {
  unsigned index = function.getNumArguments();
  (void)function.insertArgument(index, stackedType(like, op), nullptr, op->getLoc());
  Value current = function.getArgument(index);
  SmallVector<ScanOp> loops = loopsAround(op);
  for (ScanOp loop : llvm::reverse(loops)) {
    loop.getSlicedMutable().append(current);
    current = loop.getBody()->addArgument(ScanOp::sliceType(current.getType()), op->getLoc());
  }
  return {function.getArgument(index), current};
}

/// Adds a new argument of `function` to the operand, and gives that argument.
static Value addProbe(func::FuncOp function, OpOperand &use) {
  auto [argument, term] = addStackedArgument(function, use.get(), use.getOwner());
  use.set(TensorBuilder(use.getOwner()).add(use.get(), term));
  return argument;
}

OwningOpRef<ModuleOp> withGradientsOf(GradientOp gradient, ArrayRef<OpOperand *> uses) {
  IRMapping copies;
  OwningOpRef<ModuleOp> copy = cast<ModuleOp>(gradient->getParentOfType<ModuleOp>()->clone(copies));
  func::FuncOp function = getEntry(*copy);
  auto old = cast<GradientOp>(copies.lookup(gradient.getOperation()));
  SmallVector<Value> inputs(old.getInputs());
  for (OpOperand *use : uses)
    inputs.push_back(
        addProbe(function, copies.lookup(use->getOwner())->getOpOperand(use->getOperandNumber())));

  OpBuilder builder(old);
  ResultRange all = GradientOp::create(builder, old.getLoc(), old.getOutput(), inputs).getResults();
  old->replaceAllUsesWith(all.drop_back(uses.size()));
  old.erase();
  for (Value probed : all.take_back(uses.size()))
    addResult(function, probed);
  return copy;
}

HostTensor sliceAt(const HostTensor &stacked, ArrayRef<int64_t> iterations) {
  int64_t first = 0;
  for (auto [iteration, stride] : llvm::zip(iterations, rowMajorStrides(stacked.shape)))
    first += iteration * stride;
  return {stacked.dtype,
          ArrayRef(stacked.shape).drop_front(iterations.size()).vec(),
          {stacked.data, stacked.data.get() + first * byteWidth(stacked.dtype)}};
}

} // namespace mw
