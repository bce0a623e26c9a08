// Runs blocks, loops, branches and calls.
#pragma once

#include "reference/Evaluator.h"

namespace mw::reference {

using Tensors = SmallVector<HostTensor>;

class Interpreter {
public:
  explicit Interpreter(Observer observer) : observer(std::move(observer)) {}

  /// One that knows the values that are live now, and has no observer.
  Interpreter fork() const;

  /// These give the wide results, and hold each value until its last use.
  Tensors call(func::FuncOp function, Tensors arguments);
  Tensors run(Block &block, Tensors arguments);

  /// Runs a block, and holds all of its values until they are forgotten.
  void record(Block &block, Tensors arguments);
  void forget(ValueRange dead);

  /// The branch that an `mw.if` takes now, or the body of an `mw.remat`. Null for any other op.
  Block *blockToRun(Operation *op) const;
  /// The arguments of a scan's body at one index.
  Tensors argumentsAt(ScanOp scan, int64_t index, Tensors carries) const;
  Tensors stored(ValueRange operands) const;
  Tensors widened(ValueRange operands) const;

private:
  void bind(Block &block, Tensors arguments);
  void execute(Operation *op);
  Tensors resultsOf(Operation *op);
  Tensors runUnobserved(Block &block, Tensors arguments);
  Tensors runScan(ScanOp scan);
  Tensors runWhile(WhileOp loop);

  Observer observer;
  /// The live values. Arguments, and slices of them, are of the type that they came in.
  DenseMap<Value, HostTensor> values;
  SmallVector<int64_t> iterations;
  SmallVector<func::FuncOp> callStack;
};

func::FuncOp calleeOf(func::CallOp call);

bool isTrue(const HostTensor &condition);

/// The indices that a scan visits, in order.
SmallVector<int64_t> indicesOf(ScanOp scan);

} // namespace mw::reference
