// Keeps the values of a program while its ops are evaluated one by one.
#include "reference/Interpreter.h"

#include "ir/Types.h"
#include "reference/Lifetimes.h"
#include "reference/Operations.h"
#include "reference/Tape.h"

#include "llvm/Support/SaveAndRestore.h"

namespace mw::reference {

func::FuncOp calleeOf(func::CallOp call) {
  return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
}

SmallVector<int64_t> indicesOf(ScanOp scan) {
  auto indices = llvm::to_vector(llvm::seq(scan.getTripCount()));
  if (scan.getReverse())
    std::ranges::reverse(indices);
  return indices;
}

bool isTrue(const HostTensor &condition) {
  return integers(widen(condition, DType::Bool)).front() != 0;
}

Interpreter Interpreter::fork() const {
  Interpreter copy = *this;
  copy.observer = nullptr;
  return copy;
}

Tensors Interpreter::stored(ValueRange operands) const {
  return llvm::map_to_vector(operands, [&](Value operand) { return values.at(operand); });
}

Tensors Interpreter::widened(ValueRange operands) const {
  return llvm::map_to_vector(operands, [&](Value operand) {
    return widen(values.at(operand), getDType(operand.getType()));
  });
}

Tensors Interpreter::call(func::FuncOp function, Tensors arguments) {
  if (!function.getBody().hasOneBlock())
    refuse(function, "give @" + function.getName() + " a body of one block");
  if (llvm::is_contained(callStack, function))
    refuse(function, "@" + function.getName() + " calls itself; write the loop as mw.scan");
  callStack.push_back(function);
  Tensors results = run(function.front(), std::move(arguments));
  callStack.pop_back();
  return results;
}

void Interpreter::bind(Block &block, Tensors arguments) {
  for (auto [argument, tensor] : llvm::zip_equal(block.getArguments(), arguments))
    values[argument] = std::move(tensor);
}

void Interpreter::forget(ValueRange dead) {
  for (Value value : dead)
    values.erase(value);
}

Tensors Interpreter::run(Block &block, Tensors arguments) {
  bind(block, std::move(arguments));
  Lifetimes lifetimes = findLifetimes(block);
  Tensors yielded;
  for (Operation &op : block) {
    checkTypes(&op);
    if (isa<YieldOp, func::ReturnOp>(op))
      yielded = widened(op.getOperands());
    else
      execute(&op);
    forget(lifetimes.lookup(&op));
  }
  return yielded;
}

void Interpreter::record(Block &block, Tensors arguments) {
  bind(block, std::move(arguments));
  for (Operation &op : block.without_terminator())
    execute(&op);
}

void Interpreter::execute(Operation *op) {
  for (auto [result, tensor] : llvm::zip_equal(op->getResults(), resultsOf(op))) {
    if (observer)
      observer(result, iterations, tensor);
    values[result] = std::move(tensor);
  }
}

Tensors Interpreter::resultsOf(Operation *op) {
  if (auto scan = dyn_cast<ScanOp>(op))
    return runScan(scan);
  if (auto loop = dyn_cast<WhileOp>(op))
    return runWhile(loop);
  if (Block *block = blockToRun(op))
    return runUnobserved(*block, {});
  if (auto callOp = dyn_cast<func::CallOp>(op))
    return call(calleeOf(callOp), stored(op->getOperands()));
  if (auto gradient = dyn_cast<GradientOp>(op))
    return differentiate(gradient, fork());
  return evaluateOp(op, widened(op->getOperands()));
}

Block *Interpreter::blockToRun(Operation *op) const {
  if (auto branch = dyn_cast<IfOp>(op))
    return &op->getRegion(isTrue(values.at(branch.getCondition())) ? 0 : 1).front();
  return isa<RematOp>(op) ? &op->getRegion(0).front() : nullptr;
}

/// A compiled program gives no value from within these regions, so there is none to compare with.
Tensors Interpreter::runUnobserved(Block &block, Tensors arguments) {
  llvm::SaveAndRestore unobserved(observer, Observer());
  return run(block, std::move(arguments));
}

Tensors Interpreter::runWhile(WhileOp loop) {
  Tensors carries = widened(loop.getInits());
  while (isTrue(carries.front()))
    carries = runUnobserved(*loop.getBody(), std::move(carries));
  return carries;
}

Tensors Interpreter::argumentsAt(ScanOp scan, int64_t index, Tensors carries) const {
  for (const HostTensor &sliced : stored(scan.getSliced()))
    carries.push_back(sliceOfStack(sliced, index));
  return carries;
}

Tensors Interpreter::runScan(ScanOp scan) {
  Tensors carries = stored(scan.getInits()), stacks;
  for (Value stack : scan.getStacks())
    stacks.push_back(
        HostTensor::allocate(wideType(getDType(stack.getType())), declaredShape(stack)));

  for (int64_t index : indicesOf(scan)) {
    iterations.push_back(index);
    carries = run(*scan.getBody(), argumentsAt(scan, index, std::move(carries)));
    iterations.pop_back();

    for (HostTensor &stack : llvm::reverse(stacks))
      storeInStack(stack, index, carries.pop_back_val());
  }
  carries.append(stacks);
  return carries;
}

} // namespace mw::reference
