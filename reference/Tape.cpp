// Walks recorded ops backwards. A call, and each iteration of a scan, is recorded only when the
// walk reaches it, so that the values of just one layer exist at a time.
#include "reference/Tape.h"

#include "ir/Types.h"
#include "reference/Pullbacks.h"
#include "reference/numerics/Derivatives.h"

namespace mw::reference {
namespace {

/// A gradient without data is zero.
class Tape {
public:
  Tape(GradientOp goal, Interpreter interpreter)
      : goal(goal), interpreter(std::move(interpreter)) {}
  Tensors run();

private:
  void markVarying(Block &block, ValueRange seeds);
  void add(ValueRange values, Tensors terms);
  Tensors take(ValueRange values);

  void walkBack(Operation *end);
  Tensors pullBackBlock(Block &block, Tensors arguments, Tensors ofResults);
  Tensors pullBackScan(ScanOp scan, Tensors ofResults);
  Tensors pullBackWhile(WhileOp loop, Tensors ofResults);
  Tensors pullBackCustom(CustomGradientOp op, Tensors ofResults);
  Tensors pullBackOp(Operation *op, Tensors ofResults);

  GradientOp goal;
  Interpreter interpreter;
  /// The floats that may depend on what the gradient is by. No other value gets a gradient.
  DenseSet<Value> varying;
  DenseMap<Value, HostTensor> gradients;
};

} // namespace

static bool hasData(const HostTensor &gradient) { return gradient.data != nullptr; }

static HostTensor zerosLike(Value value) {
  return HostTensor::allocate(DType::F64, declaredShape(value));
}

void Tape::markVarying(Block &block, ValueRange seeds) {
  auto mark = [&](ValueRange values) {
    for (Value value : values)
      if (elementOf(value).isFloat())
        varying.insert(value);
  };
  mark(seeds);
  for (Operation &op : block)
    op.walk([&](Operation *user) {
      if (llvm::any_of(user->getOperands(), [&](Value each) { return varying.contains(each); }))
        mark(op.getResults());
    });
}

void Tape::add(ValueRange values, Tensors terms) {
  for (auto [value, term] : llvm::zip_equal(values, terms))
    if (varying.contains(value))
      accumulate(gradients[value], std::move(term));
}

/// Gives the gradients, which are complete, and keeps only those that the goal asks for.
Tensors Tape::take(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) {
    HostTensor &gradient = gradients[value];
    return llvm::is_contained(goal.getInputs(), value) ? gradient : std::exchange(gradient, {});
  });
}

/// Over the ops before `end` in its block.
void Tape::walkBack(Operation *end) {
  for (Operation *op = end->getPrevNode(); op; op = op->getPrevNode()) {
    if (Tensors ofResults = take(op->getResults()); llvm::any_of(ofResults, hasData))
      add(op->getOperands(), pullBackOp(op, std::move(ofResults)));
    interpreter.forget(op->getResults());
  }
}

/// Gives the gradients of the arguments, and adds to those of the values from outside.
Tensors Tape::pullBackBlock(Block &block, Tensors arguments, Tensors ofResults) {
  markVarying(block, block.getArguments());
  interpreter.record(block, std::move(arguments));
  add(block.getTerminator()->getOperands(), std::move(ofResults));
  walkBack(block.getTerminator());
  interpreter.forget(block.getArguments());
  return take(block.getArguments());
}

Tensors Tape::pullBackScan(ScanOp scan, Tensors ofResults) {

  size_t carryCount = scan.getNumCarries();
  SmallVector<int64_t> indices = indicesOf(scan);
  std::vector<Tensors> carries{interpreter.stored(scan.getInits())};
  for (int64_t index : ArrayRef(indices).drop_back()) {
    carries.push_back(
        interpreter.run(*scan.getBody(), interpreter.argumentsAt(scan, index, carries.back())));
    carries.back().truncate(carryCount);
  }

  Tensors ofStacks(llvm::drop_begin(ofResults, carryCount)), ofSliced;
  Tensors ofCarries = std::move(ofResults);
  ofCarries.truncate(carryCount);
  for (Value sliced : scan.getSliced())
    ofSliced.push_back(varying.contains(sliced) ? zerosLike(sliced) : HostTensor());

  for (int64_t index : llvm::reverse(indices)) {
    Tensors ofYielded = std::move(ofCarries);
    for (const HostTensor &ofStack : ofStacks)
      ofYielded.push_back(hasData(ofStack) ? sliceOfStack(ofStack, index) : HostTensor());
    ofCarries = pullBackBlock(*scan.getBody(), interpreter.argumentsAt(scan, index, carries.back()),
                              std::move(ofYielded));
    carries.pop_back();
    for (HostTensor &ofAll : llvm::reverse(ofSliced))
      if (HostTensor ofSlice = ofCarries.pop_back_val(); hasData(ofAll) && hasData(ofSlice))
        storeInStack(ofAll, index, ofSlice);
  }
  ofCarries.append(ofSliced);
  return ofCarries;
}

Tensors Tape::pullBackWhile(WhileOp loop, Tensors ofResults) {
  SmallVector<Tensors> carries{interpreter.stored(loop.getInits())};
  while (isTrue(carries.back().front()))
    carries.push_back(interpreter.run(*loop.getBody(), carries.back()));
  for (carries.pop_back(); !carries.empty();)
    ofResults = pullBackBlock(*loop.getBody(), carries.pop_back_val(), std::move(ofResults));
  return ofResults;
}

Tensors Tape::pullBackCustom(CustomGradientOp op, Tensors ofResults) {
  for (auto [result, gradient] : llvm::zip(op.getResults(), ofResults))
    if (!hasData(gradient))
      gradient = zerosLike(result);
  Tensors ofOperands(op.getValues().size());
  ofOperands.append(interpreter.run(*op.getBody(), std::move(ofResults)));
  return ofOperands;
}

Tensors Tape::pullBackOp(Operation *op, Tensors ofResults) {
  if (Block *block = interpreter.blockToRun(op)) {
    pullBackBlock(*block, {}, std::move(ofResults));
    return Tensors(op->getNumOperands());
  }
  if (auto loop = dyn_cast<WhileOp>(op))
    return pullBackWhile(loop, std::move(ofResults));
  if (auto custom = dyn_cast<CustomGradientOp>(op))
    return pullBackCustom(custom, std::move(ofResults));
  if (auto scan = dyn_cast<ScanOp>(op))
    return pullBackScan(scan, std::move(ofResults));
  if (auto call = dyn_cast<func::CallOp>(op))
    return pullBackBlock(calleeOf(call).front(), interpreter.stored(call.getOperands()),
                         std::move(ofResults));
  if (isa<GradientOp>(op))
    refuse(op, "a gradient cannot be differentiated again");
  Tensors operands = interpreter.widened(op->getOperands());
  return pullBack(op, {operands, interpreter.stored(op->getResults()), ofResults},

                  [&](Value operand) { return varying.contains(operand); });
}

Tensors Tape::run() {
  markVarying(*goal->getBlock(), goal.getInputs());
  add(goal.getOutput(), {filled(declaredShape(goal.getOutput()), 1.0)});
  walkBack(goal);
  Tensors results = take(goal.getInputs());
  for (auto [input, gradient] : llvm::zip(goal.getInputs(), results))
    if (!hasData(gradient))
      gradient = zerosLike(input);
  return results;
}

Tensors differentiate(GradientOp op, Interpreter interpreter) {
  return Tape(op, std::move(interpreter)).run();
}

} // namespace mw::reference
