// Gives every value of a device's program its place. There is no other allocator, so the size of
// the arena is the memory that a run takes.
#pragma once

#include "ir/Ops.h"
#include "runtime/Executable.h"

namespace mw {

class MemoryPlan {
public:
  /// A range of the arena, which values use one after the other.
  struct Buffer {
    int64_t bytes;
    /// The first and last op that need it, counted in program order with a loop's body once.
    int64_t first, last;
    /// Its first value, or null for a kernel's workspace.
    Value value;
    Operation *op;
    int64_t offset = 0;
  };

  /// `function` has been through mw-insert-copies.
  MemoryPlan(func::FuncOp function, function_ref<int64_t(KernelOpInterface)> workspaceBytes);

  int64_t arenaBytes() const;
  Address addressOf(Value value) const;
  Address workspaceOf(Operation *kernel) const;

  /// The constants that are not splats. They count as further arguments, in this order.
  ArrayRef<arith::ConstantOp> constants() const { return constantOps; }

  /// The bytes in use while each op runs, in program order.
  std::vector<std::pair<Operation *, int64_t>> usage() const;

  /// The buffers in use when most bytes are, the largest first.
  std::vector<Buffer> liveAtPeak() const;

private:
  /// An address whose offset counts from the start of a buffer, if there is one.
  struct Place {
    std::optional<size_t> buffer;
    Address address;
  };

  void placeBlock(Block &block, size_t depth, function_ref<int64_t(KernelOpInterface)> workspace);
  void placeEdge(const DataFlowEdge &edge, size_t depth);
  void placeResult(Value result);
  size_t addBuffer(int64_t bytes, Value value, Operation *op);
  void keepUntilLastUse(Value owner);
  void assignOffsets();
  Address resolve(const Place &place) const;

  /// When each op begins and ends; the two differ for a loop.
  DenseMap<Operation *, std::pair<int64_t, int64_t>> times;
  DenseMap<Value, Place> places;
  /// Each value that is state, with the one whose place it takes.
  DenseMap<Value, Value> heirs;
  /// The values whose place a loop or an update dictates. Nothing else may take it over.
  DenseSet<Value> pinned;
  DenseMap<Operation *, size_t> workspaces;
  std::vector<Buffer> buffers;
  SmallVector<arith::ConstantOp> constantOps;
  size_t argumentCount;
};

} // namespace mw
