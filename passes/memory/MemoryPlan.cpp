#include "passes/memory/MemoryPlan.h"

#include "passes/memory/Lifetime.h"
#include "passes/memory/Occupancy.h"
#include "passes/memory/Updates.h"

namespace mw {

MemoryPlan::MemoryPlan(func::FuncOp function,
                       function_ref<int64_t(KernelOpInterface)> workspaceBytes)
    : heirs(planUpdates(function)->heirs), argumentCount(function.getNumArguments()) {
  int64_t now = 0;
  function.walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      times[op].first = now++;
    times[op].second = now - 1;
  });
  for (BlockArgument argument : function.getArguments())
    places[argument].address.argument = static_cast<int>(argument.getArgNumber());
  placeBlock(function.front(), 0, workspaceBytes);
  assignOffsets();
}

void MemoryPlan::placeBlock(Block &block, size_t depth,
                            function_ref<int64_t(KernelOpInterface)> workspace) {
  for (Operation &op : block) {
    if (isa<ReshapeOp, WaitOp>(op))
      continue;
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      places[constant].address.argument = static_cast<int>(argumentCount + constantOps.size());
      constantOps.push_back(constant);
    } else if (auto flow = dyn_cast<DataFlowOpInterface>(op)) {
      for (const DataFlowEdge &edge : flow.getDataFlowEdges())
        placeEdge(edge, depth);
      for (Region &region : op.getRegions())
        placeBlock(region.front(), isLoop(&op) ? depth + 1 : depth, workspace);
    } else {
      for (Value result : op.getResults())
        placeResult(result);
      if (auto kernel = dyn_cast<KernelOpInterface>(op))
        workspaces[&op] = addBuffer(workspace(kernel), Value(), &op);
    }
  }
}

/// All the values on an edge are in the same memory, or in slices of it.
void MemoryPlan::placeEdge(const DataFlowEdge &edge, size_t depth) {
  if (!edge.operand)
    placeResult(edge.result);
  Value outer = edge.operand ? edge.operand->get() : Value(edge.result);
  Place place = places.at(ownerOf(outer));
  if (edge.operand && edge.result) {
    places[edge.result] = place;
    keepUntilLastUse(edge.result);
  }

  if (edge.changesRank()) {
    place.address.strides.resize(depth);
    place.address.strides.push_back(bytesOf(outer) / shapeOf(outer).front());
  }
  auto pin = [&](Value inner) {
    places[inner] = place;
    pinned.insert(inner);
  };
  if (edge.argument)
    pin(edge.argument);
  for (OpOperand *yielded : edge.yields)
    pin(ownerOf(yielded->get()));
}

void MemoryPlan::placeResult(Value result) {
  if (pinned.contains(result))
    return;
  if (Value old = heirs.lookup(result)) {
    places.try_emplace(result, Place(places.at(old)));
    pinned.insert(result);
    return;
  }
  Operation *op = result.getDefiningOp();
  std::optional<size_t> buffer;
  if (auto kernel = dyn_cast<KernelOpInterface>(op)) {
    SmallVector<Value> reads = kernel.getBuffers();
    reads.pop_back_n(op->getNumResults());
    for (Value owner : llvm::map_range(reads, ownerOf)) {
      // Asking the buffer first spares a search through all the uses of a value that lives on.
      std::optional<size_t> old = places.at(owner).buffer;
      if (!buffer && old && buffers[*old].last <= times.at(op).second && !pinned.contains(owner) &&
          owner.getParentBlock() == op->getBlock() && canOverwrite(result, owner))
        buffer = old;
    }
  }
  places[result].buffer = buffer ? *buffer : addBuffer(storageBytes(result), result, op);
  keepUntilLastUse(result);
}

size_t MemoryPlan::addBuffer(int64_t bytes, Value value, Operation *op) {
  auto [first, last] = times.at(op);
  buffers.push_back({roundUp(bytes, kBufferAlignment), first, last, value, op});
  return buffers.size() - 1;
}

void MemoryPlan::keepUntilLastUse(Value owner) {
  if (std::optional<size_t> buffer = places.at(owner).buffer)
    buffers[*buffer].last = std::max(buffers[*buffer].last, times.at(lastUser(owner)).second);
}

/// The largest buffers go first, each into the lowest gap that those alive with it leave.
void MemoryPlan::assignOffsets() {
  auto order = llvm::to_vector(llvm::make_pointer_range(buffers));
  llvm::stable_sort(order, [](const Buffer *a, const Buffer *b) { return a->bytes > b->bytes; });
  Occupancy arena(times.size());
  for (Buffer *buffer : order)
    if (buffer->bytes > 0)
      buffer->offset = arena.allocate(buffer->bytes, buffer->first, buffer->last);
}

int64_t MemoryPlan::arenaBytes() const {
  int64_t bytes = 0;
  for (const Buffer &buffer : buffers)
    bytes = std::max(bytes, buffer.offset + buffer.bytes);
  return bytes;
}

Address MemoryPlan::resolve(const Place &place) const {
  Address address = place.address;
  if (place.buffer)
    address.offset += buffers[*place.buffer].offset;
  return address;
}

Address MemoryPlan::addressOf(Value value) const { return resolve(places.at(ownerOf(value))); }

Address MemoryPlan::workspaceOf(Operation *kernel) const {
  return resolve({workspaces.at(kernel), {}});
}

std::vector<std::pair<Operation *, int64_t>> MemoryPlan::usage() const {
  std::vector<std::pair<Operation *, int64_t>> moments(times.size() + 1);
  for (auto [op, span] : times)
    moments[span.first].first = op;
  for (const Buffer &buffer : buffers) {
    moments[buffer.first].second += buffer.bytes;
    moments[buffer.last + 1].second -= buffer.bytes;
  }
  for (int64_t bytes = 0; auto &[op, change] : moments)
    change = bytes += change;
  moments.pop_back();
  return moments;
}

std::vector<MemoryPlan::Buffer> MemoryPlan::liveAtPeak() const {
  auto moments = usage();
  int64_t peak = llvm::max_element(moments, llvm::less_second()) - moments.begin();
  std::vector<Buffer> live;
  llvm::copy_if(buffers, std::back_inserter(live), [&](const Buffer &buffer) {
    return buffer.bytes > 0 && buffer.first <= peak && peak <= buffer.last;
  });
  llvm::stable_sort(live, [](const Buffer &a, const Buffer &b) { return a.bytes > b.bytes; });
  return live;
}

} // namespace mw
