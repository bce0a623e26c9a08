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

View Task::view(Value tensor, ArrayRef<int64_t> strides, int64_t offset) const {
  return {addresses.at(tensor), elementOf(tensor), strides, offset};
}

View Task::view(Value tensor, AccessAttr access) const {
  return view(tensor, access.getStrides(), access.getOffset());
}

Stage::Stage(std::string symbol, int64_t units, int64_t unitCost)
    : symbol(std::move(symbol)), units(units),
      unitsPerTask(evenPiece(units, ceilDiv(kTaskCycles, std::max<int64_t>(unitCost, 1)), 1)) {}

void Stage::emit(Builder &b, KernelOpInterface op,
                 function_ref<void(const Task &, Expr)> body) const {
  b.exportFunction(symbol, {b.pointer, b.pointer, b.pointer, b.i64}, [&](ArrayRef<Expr> arguments) {
    Task task(b, op, arguments);
    Span mine = Span::piece(Axis::range(units, 0, 1), unitsPerTask, task.number);
    b.loop(mine.count, [&](Expr index) { body(task, mine.first + index); });
    return task.countedFlops();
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
