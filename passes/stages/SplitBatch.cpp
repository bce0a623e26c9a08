#include "passes/stages/SplitBatch.h"

#include "ir/Letters.h"
#include "passes/propagate/FactorGroup.h"
#include "passes/reshard/ShardedType.h"
#include "passes/stages/Stages.h"

namespace mw {

std::optional<BatchSplit> BatchSplit::find(ScanOp loop, const Annotations &seeded) {
  Value stream = loop.getInits().front();
  if (rankOf(stream) < 2)
    return std::nullopt;
  BatchSplit split;
  split.loop = loop;
  split.rows = shapeOf(stream).front();
  DimClasses classes = connectDims(loop->getParentOfType<func::FuncOp>(), Products::AsMajorFactor);
  bool isValid = true;
  for (auto [tensor, dim] : classes.members(classes.getOrInsertLeaderValue({stream, 0}))) {
    isValid &= split.rowDims.try_emplace(tensor, dim).second;
    if (auto seed = seeded.find(tensor); seed != seeded.end())
      split.shards = std::lcm(split.shards, groupSize(axesOf(seed->second.sharding.dims[dim])));
  }

  for (Value outside : llvm::concat<Value>(loop.getOperands(), getCapturedValues(loop)))
    if (auto dim = split.rowDims.find(outside); dim != split.rowDims.end())
      isValid &= shapeOf(outside)[dim->second] == split.rows;
  for (OpResult result : loop.getResults())
    isValid &= split.rowDims.contains(result) &&
               (result.getResultNumber() < loop.getNumCarries() || findReplacedOperand(result));
  loop.getBody()->walk([&](Operation *op) { isValid &= split.isRowwise(op); });
  return isValid ? std::optional(split) : std::nullopt;
}

bool BatchSplit::isRowwise(Operation *op) const {
  SmallVector<Value> tensors = getTensors(op);
  if (isa<YieldOp>(op) ||
      llvm::none_of(tensors, [&](Value each) { return rowDims.contains(each); }))
    return true;
  if (isa<DataFlowOpInterface>(op))
    return llvm::none_of(getDataFlowEdges(op), [&](const DataFlowEdge &edge) {
      return edge.changesRank() &&
             rowDims.lookup_or(edge.operand ? edge.operand->get() : Value(edge.result),
                               size_t{1}) == 0;
    });
  if (auto iota = dyn_cast<IotaOp>(op))
    return iota.getDim() != rowDims.at(iota);
  std::optional<FactorRule> rule = getFactorRule(op);
  if (!rule || (isa<arith::ConstantOp>(op) && !isGenerated(op)))
    return false;
  return llvm::all_of(llvm::zip(tensors, rule->tensors), [&](auto each) {
    auto [tensor, dims] = each;
    if (!rowDims.contains(tensor) || dims[rowDims.at(tensor)].empty())
      return true;
    const Factor &major = rule->factors[dims[rowDims.at(tensor)].front()];
    return major.kind == FactorKind::Parallel && major.size % rows == 0;
  });
}

int64_t BatchSplit::chooseCount(int64_t stages) const {
  constexpr int64_t kMostForStage = 8, kFewestTokens = 256;
  int64_t tokensInRow = elementCount(shapeOf(loop.getInits().front()).drop_front().drop_back());
  int64_t count =
      std::clamp<int64_t>(localRows() * tokensInRow / kFewestTokens, 1, kMostForStage * stages);
  while (localRows() % count != 0)
    --count;
  return count;
}

/// `shape` with its rows as [rows / count, count].
static Shape withMicroBatches(ArrayRef<int64_t> shape, size_t dim, int64_t count) {
  Shape split = shape.vec();
  split[dim] /= count;
  split.insert(split.begin() + static_cast<ptrdiff_t>(dim) + 1, count);
  return split;
}

static Value moveDim(TensorBuilder &b, Value tensor, size_t from, size_t to) {
  SmallVector<int64_t> order = allDimsOf(tensor);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, static_cast<int64_t>(from));
  return b.transpose(tensor, order);
}

Value BatchSplit::stackByMicroBatch(TensorBuilder &b, Value whole, int64_t count) const {
  size_t dim = rowDims.at(whole);
  return moveDim(b, b.reshape(whole, withMicroBatches(shapeOf(whole), dim, count)), dim + 1, 0);
}

/// Each layer takes the micro-batch's rows out of its state, and puts the new ones back.
void BatchSplit::narrowState(OpOperand &state, OpResult next, Value microBatch, int64_t count) {
  BlockArgument slice = edgeFrom(state)->argument;
  size_t dim = rowDims.at(slice);
  Shape own = shapeOf(slice).vec();
  slice.setType(ScanOp::sliceType(state.get().getType()));

  TensorBuilder b(&loop.getBody()->front());
  Value table = b.reshape(slice, withMicroBatches(shapeOf(slice), dim, count));
  Value taken = b.take(table, dim + 1, microBatch);
  // The rows are copied out before any is written back.
  taken = BarrierOp::create(b, taken.getType(), taken).getResult(0);
  slice.replaceAllUsesExcept(b.reshape(taken, own), table.getDefiningOp());

  b.setInsertionPoint(loop.getYield());
  OpOperand &yielded = loop.getYield()->getOpOperand(next.getResultNumber());
  std::string letters = Subscripts::alphabet(rankOf(table) + 1), index(1, letters.back());
  letters.pop_back();
  Value updated = UpdateOp::create(
      b, table.getType(), spell(std::string(letters).replace(dim + 1, 1, index), index, letters),
      b.reshape(yielded.get(), shapeOf(taken)), microBatch, table);
  yielded.set(b.reshape(updated, shapeOf(slice)));
}

void BatchSplit::apply(int64_t count) {
  auto states = llvm::map_to_vector(loop.getStacks(), findReplacedOperand);
  SmallVector<OpOperand *> uses;
  loop->walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (rowDims.contains(use.get()) &&
          !loop.getRegion().isAncestor(use.get().getParentRegion()) &&
          !llvm::is_contained(states, &use))
        uses.push_back(&use);
  });
  TensorBuilder b(loop);
  SmallVector<Value> wholes, stacks{b.iota({count, 1}, 0)};
  for (OpOperand *use : uses) {
    if (llvm::is_contained(wholes, use->get()))
      continue;
    wholes.push_back(use->get());
    stacks.push_back(stackByMicroBatch(b, use->get(), count));
  }
  auto stackOf = [&](Value whole) { return 1 + llvm::find(wholes, whole) - wholes.begin(); };
  auto outer = ScanOp::create(b, count, llvm::map_to_vector(states, std::mem_fn(&OpOperand::get)),
                              stacks, llvm::map_to_vector(loop.getInits(), [&](Value init) {
                                return stacks[stackOf(init)].getType();
                              }));
  ResultRange carried = loop.getResults().take_front(loop.getNumCarries());
  for (auto [result, stack] : llvm::zip(carried, outer.getStacks()))
    result.replaceAllUsesWith(
        b.reshape(moveDim(b, stack, 0, rowDims.at(result) + 1), shapeOf(result)));
  loop.getStacks().replaceAllUsesWith(outer.getResults().take_front(states.size()));

  loop->moveBefore(outer.getBody(), outer.getBody()->end());
  for (OpOperand *use : uses)
    use->set(outer.getSlices()[stackOf(use->get())]);
  for (auto [tensor, dim] : rowDims) {
    if (!loop.getRegion().isAncestor(tensor.getParentRegion()) &&
        !llvm::is_contained(carried, tensor))
      continue;
    Shape shape = shapeOf(tensor).vec();
    shape[dim] /= count;
    retype(tensor, typeOf(tensor).clone(shape));
  }
  for (auto [state, next, carry] : llvm::zip(states, loop.getStacks(), outer.getCarries())) {
    narrowState(*state, next, outer.getSlices().front(), count);
    state->set(carry);
  }
  b.setInsertionPointToEnd(outer.getBody());
  YieldOp::create(b, llvm::to_vector(llvm::concat<Value>(loop.getStacks(), carried)));
}

} // namespace mw
