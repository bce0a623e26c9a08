// Runs blocks, scans and calls, holding each value until its last use.
#include "reference/Evaluator.h"

#include "ir/Program.h"
#include "ir/Types.h"
#include "reference/Lifetimes.h"
#include "reference/Operations.h"
#include "reference/numerics/Movement.h"
#include "support/Error.h"

namespace mw {

using namespace reference;

namespace {

class Evaluator {
public:
  using Tensors = SmallVector<HostTensor>;

  explicit Evaluator(const Observer &observer) : observer(observer) {}
  Tensors call(func::FuncOp function, Tensors arguments);

private:
  Tensors run(Block &block, Tensors arguments);
  Tensors run(Operation *op);
  Tensors runScan(ScanOp scan);
  Tensors runCall(func::CallOp call);

  Tensors stored(ValueRange operands) const {
    return llvm::map_to_vector(operands, [&](Value operand) { return values.at(operand); });
  }
  Tensors widened(ValueRange operands) const {
    return llvm::map_to_vector(operands, [&](Value operand) {
      return widen(values.at(operand), getDType(operand.getType()));
    });
  }

  const Observer &observer;
  /// The live values. Arguments, and slices of them, are of the type that they came in.
  DenseMap<Value, HostTensor> values;
  SmallVector<int64_t> turns;
  SmallVector<func::FuncOp> callStack;
};

} // namespace

Evaluator::Tensors Evaluator::call(func::FuncOp function, Tensors arguments) {
  if (!function.getBody().hasOneBlock())
    refuse(function, "give @" + function.getName() + " a body of one block");
  if (llvm::is_contained(callStack, function))
    refuse(function, "@" + function.getName() + " calls itself; write the loop as mw.scan");
  callStack.push_back(function);
  Tensors results = run(function.front(), std::move(arguments));
  callStack.pop_back();
  return results;
}

Evaluator::Tensors Evaluator::run(Block &block, Tensors arguments) {
  for (auto [argument, tensor] : llvm::zip_equal(block.getArguments(), arguments))
    values[argument] = std::move(tensor);

  Lifetimes lifetimes = findLifetimes(block);
  Tensors yielded;
  for (Operation &op : block) {
    checkTypes(&op);
    if (isa<YieldOp, func::ReturnOp>(op)) {
      yielded = widened(op.getOperands());
    } else {
      for (auto [result, tensor] : llvm::zip_equal(op.getResults(), run(&op))) {
        if (observer)
          observer(result, turns, tensor);
        values[result] = std::move(tensor);
      }
    }
    for (Value dead : lifetimes.lookup(&op))
      values.erase(dead);
  }
  return yielded;
}

Evaluator::Tensors Evaluator::run(Operation *op) {
  if (auto scan = dyn_cast<ScanOp>(op))
    return runScan(scan);
  if (auto call = dyn_cast<func::CallOp>(op))
    return runCall(call);
  return evaluateOp(op, widened(op->getOperands()));
}

Evaluator::Tensors Evaluator::runScan(ScanOp scan) {
  Tensors carries = stored(scan.getInits()), stacks;
  for (Value stack : scan.getStacks())
    stacks.push_back(
        HostTensor::allocate(wideType(getDType(stack.getType())), declaredShape(stack)));

  int64_t count = scan.getTurnsAttr().getInt();
  for (int64_t turn = 0; turn < count; ++turn) {
    int64_t index = scan.getReverse() ? count - 1 - turn : turn;
    Tensors arguments = std::move(carries);
    for (const HostTensor &sliced : stored(scan.getSliced()))
      arguments.push_back(sliceOfStack(sliced, index));

    turns.push_back(index);
    carries = run(*scan.getBody(), std::move(arguments));
    turns.pop_back();

    for (HostTensor &stack : llvm::reverse(stacks))
      storeInStack(stack, index, carries.pop_back_val());
  }
  carries.append(stacks);
  return carries;
}

Evaluator::Tensors Evaluator::runCall(func::CallOp op) {
  auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op, op.getCalleeAttr());
  return call(callee, stored(op.getOperands()));
}

static void checkArguments(func::FuncOp function, std::span<const HostTensor> arguments) {
  std::string where = formatLocation(function.getLoc()) + ": @" + function.getName().str();
  if (arguments.size() != function.getNumArguments())
    throw InputError(where + " takes " + std::to_string(function.getNumArguments()) +
                     " arguments, but was given " + std::to_string(arguments.size()));
  for (auto [index, type, given] : llvm::enumerate(function.getArgumentTypes(), arguments)) {
    std::string which = where + ": argument " + std::to_string(index);
    if (!isSupportedTensor(type))
      throw InputError(which + " must be a tensor of fixed shape and of a supported type");
    Shape shape = cast<RankedTensorType>(type).getShape().vec();
    DType dtype = getDType(type);
    if (given.shape != shape || isFloat(given.dtype) != isFloat(dtype))
      throw InputError(which + " must be " + std::string(toString(dtype)) + formatShape(shape) +
                       ", but is " + std::string(toString(given.dtype)) + formatShape(given.shape));
  }
}

std::vector<HostTensor> evaluate(func::FuncOp function, std::span<const HostTensor> arguments,
                                 const Observer &observer) {
  checkArguments(function, arguments);
  Evaluator::Tensors results =
      Evaluator(observer).call(function, {arguments.begin(), arguments.end()});
  return {results.begin(), results.end()};
}

} // namespace mw
