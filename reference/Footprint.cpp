// Estimates the evaluator's peak memory by following its lifetimes without computing anything.
#include "reference/Evaluator.h"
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
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return wideBytes(value);
  auto scan = dyn_cast<ScanOp>(argument.getOwner()->getParentOp());
  return scan && argument.getArgNumber() < scan.getNumCarries() ? wideBytes(value) : 0;
}

namespace {

class Footprint {
public:
  int64_t ofFunction(func::FuncOp function);

private:
  int64_t ofBlock(Block &block);
  int64_t ofOp(Operation *op);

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
  if (auto call = dyn_cast<func::CallOp>(op))
    return ofFunction(SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op, call.getCalleeAttr()));

  int64_t bytes = wideBytes(op->getResults());
  for (Value operand : op->getOperands())
    bytes += wideBytes(operand) - heldBytes(operand);
  // An einsum may transpose each of its tensors.
  if (isa<EinsumOp>(op))
    bytes += wideBytes(op->getOperands()) + wideBytes(op->getResults());
  // Attention copies one head's keys and values, and has a score and a flag for a few rows.
  if (auto attention = dyn_cast<AttentionOp>(op)) {
    ArrayRef<int64_t> keys = attention.getKey().getType().getShape();
    bytes += wideBytes({attention.getKey(), attention.getValue()}) / (keys[0] * keys[2]);
    bytes += kAttentionRows * keys[1] * static_cast<int64_t>(sizeof(double) + 1);
  }
  return bytes;
}

int64_t referenceBytes(func::FuncOp function) { return Footprint().ofFunction(function); }

} // namespace mw
