// Emits what every entry point has in common.
#include "codegen/cpu/emit/Tasks.h"

#include "ir/Types.h"

namespace mw::cpu {

/// Some tens of microseconds, which is well above the cost of waking a thread.
static constexpr int64_t kTaskCycles = 1 << 15;

Task::Task(Builder &b, KernelOpInterface op, ArrayRef<Expr> arguments)
    : b(b), shared(arguments[1]), local(arguments[2]), number(arguments[3]),
      flops(b.variable(b.i64, 0)) {
  for (auto [index, tensor] : llvm::enumerate(op.getBuffers()))
    addresses.try_emplace(tensor, (Pointer{arguments[0], b.pointer} + index).load());
}

TensorView Task::view(Value tensor, ArrayRef<int64_t> strides, int64_t offset) const {
  return {addresses.at(tensor), elementOf(tensor), strides, offset};
}

TensorView Task::view(Value tensor, AccessAttr access) const {
  return view(tensor, access.getStrides(), access.getOffset());
}

ParallelStage::ParallelStage(std::string symbol, int64_t units, int64_t unitCost)
    : symbol(std::move(symbol)), units(units),
      unitsPerTask(evenChunk(units, ceilDiv(kTaskCycles, std::max<int64_t>(unitCost, 1)), 1)) {}

Expr ParallelStage::emitTask(const Task &task, function_ref<void(const Task &, Expr)> body) const {
  Span mine = Span::chunk(LoopAxis::range(units, 0, 1), unitsPerTask, task.number);
  task.b.loop(mine.count, [&](Expr index) { body(task, mine.first + index); });
  return task.countedFlops();
}

static void defineEntryPoint(Builder &b, StringRef symbol, Builder::FunctionBody body) {
  b.exportFunction(symbol, {b.pointer, b.pointer, b.pointer, b.i64}, body);
}

void ParallelStage::emit(Builder &b, KernelOpInterface op,
                         function_ref<void(const Task &, Expr)> body) const {
  defineEntryPoint(b, symbol,
                   [&](ArrayRef<Expr> given) { return emitTask(Task(b, op, given), body); });
}

std::vector<Kernel::Stage> ParallelStage::describeRounds(int64_t rounds) const {
  std::vector<Kernel::Stage> stages(rounds, describe());
  for (int64_t round = 1; round < rounds; ++round)
    stages[round].symbol += "_round" + std::to_string(round);
  return stages;
}

void ParallelStage::emitRounds(Builder &b, KernelOpInterface op, int64_t rounds,
                               function_ref<void(const Task &, Expr, Expr)> body) const {
  auto anyRound = [&](ArrayRef<Expr> given) {
    Expr flops = emitTask(Task(b, op, given),
                          [&](const Task &task, Expr unit) { body(task, unit, given[4]); });
    Pointer{given[5], b.i64}.store(flops);
  };
  for (auto [round, stage] : llvm::enumerate(describeRounds(rounds)))
    defineEntryPoint(b, stage.symbol, [&](ArrayRef<Expr> given) {
      Pointer flops = b.stack(b.i64, 1);
      b.callShared(symbol, {given[0], given[1], given[2], given[3], round, flops.address},
                   anyRound);
      return flops.load();
    });
}

Pointer Workspace::Array::in(Expr workspace) const {
  return (Pointer{workspace, workspace.builder().i8} + start).as(element);
}

Workspace::Array Workspace::add(Type element, int64_t count) {
  Array array{size, element};
  size += roundUp(count * bytesOfScalar(element), kBufferAlignment);
  return array;
}

} // namespace mw::cpu
