// A kernel's entry points, and the division of its work among their tasks.
#pragma once

#include "codegen/Target.h"
#include "codegen/cpu/emit/Point.h"

namespace mw::cpu {

/// What a `KernelFunction` was given.
class Task {
public:
  Task(Builder &b, KernelOpInterface op, ArrayRef<Expr> arguments);

  Builder &b;
  const Expr shared, local, number;

  TensorView view(Value tensor, ArrayRef<int64_t> strides, int64_t offset = 0) const;
  TensorView view(Value tensor, AccessAttr access) const;

  /// Adds to what the task reports.
  void countFlops(Expr count) const { flops.set(flops.get() + count); }
  Expr countedFlops() const { return flops.get(); }

private:
  DenseMap<Value, Expr> addresses;
  Variable flops;
};

/// Independent units of work, in tasks that are long enough to be worth handing to a thread.
class ParallelStage {
public:
  ParallelStage() = default;
  /// `unitCost` is roughly in cycles.
  ParallelStage(std::string symbol, int64_t units, int64_t unitCost);

  Kernel::Stage describe() const { return {symbol, ceilDiv(units, unitsPerTask)}; }

  /// Defines the entry point, which runs `body` on each unit of its task.
  void emit(Builder &b, KernelOpInterface op, function_ref<void(const Task &, Expr)> body) const;

  /// The same units several times over, as one stage after another. `body` also gets the round.
  std::vector<Kernel::Stage> describeRounds(int64_t rounds) const;
  void emitRounds(Builder &b, KernelOpInterface op, int64_t rounds,
                  function_ref<void(const Task &, Expr, Expr)> body) const;

private:
  /// Gives the flops.
  Expr emitTask(const Task &task, function_ref<void(const Task &, Expr)> body) const;

  std::string symbol;
  int64_t units = 1, unitsPerTask = 1;
};

/// Takes the digits of an index in a mixed radix, least significant first.
class Digits {
public:
  explicit Digits(Expr index) : left(index) {}

  Expr take(int64_t radix) { return std::exchange(left, left / radix) % radix; }
  Expr rest() const { return left; }

private:
  Expr left;
};

/// Lays arrays out in a workspace, each aligned to any vector.
class Workspace {
public:
  struct Array {
    int64_t start = 0;
    Type element;

    Pointer in(Expr workspace) const;
  };

  Array add(Type element, int64_t count);
  int64_t bytes() const { return size; }

private:
  int64_t size = 0;
};

/// One kernel op, with its tiling chosen.
class KernelEmitter {
public:
  virtual ~KernelEmitter() = default;

  virtual KernelPlan plan() const = 0;
  virtual void emit(Builder &b) const = 0;
};

inline int64_t bytesOfScalar(Type type) { return ceilDiv(type.getIntOrFloatBitWidth(), 8); }

/// The length of the fewest equal chunks, none longer than about `limit`, that cover `size`.
inline int64_t evenChunk(int64_t size, int64_t limit, int64_t multiple) {
  return roundUp(ceilDiv(size, ceilDiv(size, limit)), multiple);
}

} // namespace mw::cpu
