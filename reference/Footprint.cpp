// Estimates the evaluator's peak memory by following its lifetimes without computing anything.
#include "ir/Types.h"
#include "reference/Interpreter.h"
#include "reference/Lifetimes.h"
#include "reference/numerics/Attention.h"

namespace mw {

using namespace reference;

static int64_t wideBytes(ValueRange values) {
  int64_t count = 0;
  for (Type type : values.getTypes())
    count += isSupportedTensor(type) ? cast<ShapedType>(type).getNumElements() : 1;
  return count * static_cast<int64_t>(sizeof(double));
}

/// The memory that a live value holds. Arguments and slices are someone else's.
static int64_t heldBytes(Value value) {
  return isa<OpResult>(value) || isCarry(value) ? wideBytes(value) : 0;
}

/// What an op on tensors needs while it runs, beside its operands and its results.
static int64_t scratchBytes(Operation *op) {
  int64_t bytes = 0;
  for (Value operand : op->getOperands())
    bytes += wideBytes(operand) - heldBytes(operand);
  // An einsum may transpose each of its tensors.
  if (isa<EinsumOp, GroupedMatmulOp>(op))
    bytes += wideBytes(op->getOperands()) + wideBytes(op->getResults());
  // Attention copies one head's keys and values, and has a score and a flag for a few rows.
  if (auto attention = dyn_cast<AttentionOp>(op)) {
    ArrayRef<int64_t> keys = attention.getKey().getType().getShape();
    bytes += wideBytes({attention.getKey(), attention.getValue()}) / (keys[0] * keys[2]);
    bytes += kAttentionRows * keys[1] * static_cast<int64_t>(sizeof(double) + 1);
  }
  return bytes;
}

/// The same for its derivative, beside the gradients.
static int64_t pullBackScratchBytes(Operation *op) {
  constexpr int64_t kCopies = 3;
  if (isa<AttentionOp>(op))
    return kCopies * scratchBytes(op);
  // One sequence's state after each token.
  if (auto recurrence = dyn_cast<RecurrenceOp>(op))
    return scratchBytes(op) + wideBytes(recurrence.getLast()) * shapeOf(recurrence.getValue())[1] /
                                  elementCount(shapeOf(recurrence.getLast()).take_front(3));
  auto reduce = dyn_cast<ReduceOp>(op);
  bool takesSteps = isa<ScatterOp, CumsumOp, SoftmaxOp, arith::SelectOp>(op) ||
                    (reduce && reduce.getReduction() != Reduction::Sum);
  return scratchBytes(op) + (takesSteps ? (kCopies - 1) * wideBytes(op->getOperand(0)) : 0);
}

static int64_t largestOver(Operation *op, function_ref<int64_t(Block &)> bytesOfBlock) {
  int64_t largest = 0;
  for (Region &region : op->getRegions())
    largest = std::max(largest, bytesOfBlock(region.front()));
  return largest;
}

namespace {

/// The values that have a gradient at some point of the tape's walk.
struct GradientFootprint {
  DenseSet<Value> owners;
  int64_t bytes = 0;

  void add(ValueRange values) {
    for (Value value : values)
      if (elementOf(value).isFloat() && owners.insert(value).second)
        bytes += wideBytes(value);
  }
  void drop(ValueRange values) {
    for (Value value : values)
      if (owners.erase(value))
        bytes -= wideBytes(value);
  }
};

class Footprint {
public:
  int64_t ofFunction(func::FuncOp function);

private:
  int64_t ofBlock(Block &block);
  int64_t ofOp(Operation *op);
  int64_t ofWalkBack(Operation *end, GradientFootprint &gradients);
  int64_t ofPullBack(Block &block, GradientFootprint &gradients);
  int64_t ofPullBack(Operation *op, GradientFootprint &gradients);

  DenseMap<func::FuncOp, int64_t> known;
};

} // namespace

int64_t Footprint::ofFunction(func::FuncOp function) {
  // A function counts as nothing within itself: `evaluate` refuses recursion.
  if (known.try_emplace(function, 0).second && !function.isExternal()) {
    int64_t peak = ofBlock(function.front());
    known[function] = peak;
  }
  return known[function];
}

int64_t Footprint::ofBlock(Block &block) {
  Lifetimes lifetimes = findLifetimes(block);
  int64_t live = 0, peak = 0;
  for (Value argument : block.getArguments())
    live += heldBytes(argument);
  for (Operation &op : block) {
    peak = std::max(peak, live + ofOp(&op));
    live += wideBytes(op.getResults());
    for (Value dead : lifetimes.lookup(&op))
      live -= heldBytes(dead);
  }
  return peak;
}

/// What an op needs while it runs, its results included.
int64_t Footprint::ofOp(Operation *op) {
  if (auto scan = dyn_cast<ScanOp>(op))
    return wideBytes(scan.getStacks()) + ofBlock(*scan.getBody());
  if (isControlFlow(op))
    return largestOver(op, [&](Block &block) { return ofBlock(block); });
  if (auto call = dyn_cast<func::CallOp>(op))
    return ofFunction(calleeOf(call));
  if (auto gradient = dyn_cast<GradientOp>(op)) {
    GradientFootprint gradients;
    gradients.add(gradient.getOutput());
    return std::max(ofWalkBack(op, gradients), wideBytes(op->getResults()));
  }
  return wideBytes(op->getResults()) + scratchBytes(op);
}

/// What the tape needs for the ops before `end`, beside their values.
int64_t Footprint::ofWalkBack(Operation *end, GradientFootprint &gradients) {
  int64_t peak = 0;
  for (Operation *op = end->getPrevNode(); op; op = op->getPrevNode()) {
    if (llvm::none_of(op->getResults(),
                      [&](Value each) { return gradients.owners.contains(each); }))
      continue;
    peak = std::max(peak, ofPullBack(op, gradients));
    gradients.add(op->getOperands());
    gradients.drop(op->getResults());
  }
  return peak;
}

/// A block is recorded whole, and then walked.
int64_t Footprint::ofPullBack(Block &block, GradientFootprint &gradients) {
  int64_t recorded = 0;
  for (Operation &op : block)
    recorded += wideBytes(op.getResults());
  gradients.add(block.getTerminator()->getOperands());
  int64_t peak = recorded + ofWalkBack(block.getTerminator(), gradients);
  gradients.drop(block.getArguments());
  return peak;
}

int64_t Footprint::ofPullBack(Operation *op, GradientFootprint &gradients) {
  int64_t terms = wideBytes(op->getOperands());
  if (auto scan = dyn_cast<ScanOp>(op))
    terms += scan.getTripCount() * wideBytes(scan.getInits());
  if (isControlFlow(op))
    return terms + largestOver(op, [&](Block &block) { return ofPullBack(block, gradients); });
  if (auto call = dyn_cast<func::CallOp>(op))
    return ofPullBack(calleeOf(call).front(), gradients);
  return gradients.bytes + terms + pullBackScratchBytes(op);
}

int64_t referenceBytes(func::FuncOp function) { return Footprint().ofFunction(function); }

} // namespace mw
