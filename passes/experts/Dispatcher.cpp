// After its journey, each row is like a token with one expert, so the region's ops run on the rows
// unchanged, but for their types. The usual rounds stand in line, and a loop takes whatever is
// left.
#include "passes/experts/Dispatcher.h"

#include "ir/Letters.h"
#include "passes/reshard/ShardedType.h"

namespace mw {

static Shape joined(Shape front, ArrayRef<int64_t> back) {
  llvm::append_range(front, back);
  return front;
}

static ArrayRef<int64_t> shapeOfRow(RowTensor tensor) {
  return shapeOf(tensor.value).drop_front(tensor.rowDims);
}

static Block *entryAround(Value value) {
  return &value.getParentRegion()->getParentOfType<func::FuncOp>().front();
}

Dispatcher::Dispatcher(const RoutedRegion &region, const Mesh &mesh)
    : region(region), b(mesh, entryAround(region.groups), region.groups.getLoc()),
      results(region.results()) {
  auto first = cast<GroupedMatmulOp>(region.ops.front().first);
  b.setInsertionPointAfter(region.ops.back().first);
  b.setOrigin(first);
  for (Operation *op : region.ops.keys())
    for (OpOperand &use : op->getOpOperands())
      if (!region.contains(use.get()) && use.get() != region.groups && region.rowDimsOf(use) > 0)
        addInput({use.get(), region.rowDimsOf(use)});

  problem = {ExpertSharding::of(first, mesh), typeOf(region.groups).getNumElements(), 0, 0};
  for (RowTensor tensor : llvm::concat<RowTensor>(inputs, results))
    if (tensor.rowDims > 0) {
      problem.heldBytes += bytesOf(tensor.value);
      problem.rowBytes +=
          elementCount(shapeOfRow(tensor)) * byteWidth(getDType(tensor.value.getType()));
    }
}

/// Whether all rows are alike, so that a device can make them for itself.
static bool isSameInEachRow(RowTensor tensor) {
  auto isRowDim = [&](int64_t dim) { return std::cmp_less(dim, tensor.rowDims); };
  Operation *op = tensor.value.getDefiningOp();
  if (auto iota = dyn_cast_if_present<IotaOp>(op))
    return !isRowDim(iota.getDimAttr().getInt());
  if (auto broadcast = dyn_cast_if_present<BroadcastOp>(op))
    return llvm::none_of(broadcast.getDims(), isRowDim);
  return op && isGenerated(op);
}

void Dispatcher::addInput(RowTensor tensor) {
  if (isSameInEachRow(tensor))
    return;
  if (auto broadcast = tensor.value.getDefiningOp<BroadcastOp>();
      broadcast && tensor.rowDims == rankOf(region.groups)) {
    // Such as the weight of each choice.
    if (shapeOf(broadcast.getInput()) == shapeOf(region.groups) &&
        llvm::equal(broadcast.getDims(), llvm::seq<int64_t>(tensor.rowDims)))
      tensor.value = narrowed[broadcast] = broadcast.getInput();
  }
  if (!llvm::is_contained(inputs, tensor))
    inputs.push_back(tensor);
}

Shape Dispatcher::rowShape(RowTensor tensor) const {
  Shape shape = joined(Shape(tensor.rowDims, 1), shapeOfRow(tensor));
  if (tensor.rowDims > 0)
    shape[region.countingDim] = plan->peers * plan->capacity;
  return shape;
}

std::string Dispatcher::because(const Twine &does) const {
  return (does + ", since the experts are on [" + toString(problem.experts.splits, b.mesh) + "]")
      .str();
}

//===------------------------------------------------------------------------------------------===//
// The way there
//===------------------------------------------------------------------------------------------===//

/// The layout in which each device of a group along `axes` has `tile`, a part of the first
/// dimension.
static Layout stackedOver(const std::vector<Axis> &axes, ArrayRef<int64_t> tile) {
  Layout layout = replicatedLayout(tile);
  layout.shape.front() *= groupSize(axes);
  layout.sharding.dims.front() = splitsOver(axes);
  return layout;
}

Value Dispatcher::flatten(RowTensor tensor) {
  int64_t count = elementCount(shapeOf(tensor.value).take_front(tensor.rowDims));
  return b.reshape(tensor.value, joined({count}, shapeOfRow(tensor)));
}

Value Dispatcher::gatherRows(RowTensor tensor) {
  Value own = flatten(tensor);
  return b.reshard(own, stackedOver(plan->gathered, shapeOf(own)),
                   Sharding::replicated(rankOf(own)),
                   because("each device gathers the tokens for its experts"));
}

/// Bucket i goes to device i of the group, and bucket i of the result comes from it.
Value Dispatcher::startExchange(Value sent, StringRef what) {
  if (plan->peers == 1)
    return sent;
  Value tile = b.reshape(sent, joined({1}, shapeOf(sent)));
  Layout from = stackedOver(plan->exchanged, shapeOf(tile)), to = from;
  std::swap(to.sharding.dims[0], to.sharding.dims[1]);
  return b.start(tile, {CollectiveKind::AllToAll, axesOf(from.sharding.dims[0]), from, to},
                 because(what));
}

Dispatcher::Round Dispatcher::send(Value number) {
  constexpr StringRef kWhat = "rows go to their experts";
  Buckets::Slots slots = buckets->fill(number);
  Round round{number, {startExchange(slots.experts, kWhat)}};
  for (Value table : tables) {
    int64_t rowsOfEntry = plan->rows / shapeOf(table).front();
    Value indices = b.div(slots.rows, static_cast<double>(rowsOfEntry));
    std::string row = Subscripts::alphabet(rankOf(table) - 1);
    round.tensors.push_back(
        startExchange(b.gather(spell("Z" + row, "PC", "PC" + row), table, indices), kWhat));
  }
  return round;
}

//===------------------------------------------------------------------------------------------===//
// The experts' work
//===------------------------------------------------------------------------------------------===//

/// An operand from outside the region, for the rows that have `arrived`.
Value Dispatcher::rowsOf(RowTensor tensor, ArrayRef<Value> arrived) {
  if (tensor.rowDims == 0)
    return tensor.value;
  Shape shape = rowShape(tensor);
  if (tensor.value == region.groups)
    return b.convert(b.reshape(arrived.front(), shape), elementOf(tensor.value));
  if (isSameInEachRow(tensor)) {
    Value copy = b.clone(*tensor.value.getDefiningOp())->getResult(0);
    retype(copy, typeOf(copy).clone(shape));
    return copy;
  }
  RowTensor sent{narrowed.lookup_or(tensor.value, tensor.value), tensor.rowDims};
  Value rows = b.reshape(arrived[1 + (llvm::find(inputs, sent) - inputs.begin())], rowShape(sent));
  return b.broadcast(rows, shape, allDimsOf(rows));
}

void Dispatcher::compute(Round &round) {
  auto arrived =
      llvm::map_to_vector(round.tensors, [&](Value sent) { return awaitExchange(sent); });
  DenseMap<std::pair<Value, size_t>, Value> outside;
  IRMapping inside;
  for (auto [op, rowDims] : region.ops) {
    b.setOrigin(op);
    SmallVector<Value> operands;
    for (OpOperand &use : op->getOpOperands()) {
      RowTensor tensor{use.get(), region.rowDimsOf(use)};
      if (!region.contains(tensor.value) && !outside.contains({tensor.value, tensor.rowDims}))
        outside[{tensor.value, tensor.rowDims}] = rowsOf(tensor, arrived);
      operands.push_back(region.contains(tensor.value)
                             ? inside.lookup(tensor.value)
                             : outside.at({tensor.value, tensor.rowDims}));
    }
    Operation *copy = b.clone(*op, inside);
    copy->setOperands(operands);
    Value result = copy->getResult(0);
    retype(result, typeOf(result).clone(rowShape({result, rowDims})));
    if (copy->removeAttr(ExpertSharding::kAttr))
      copy->setAttr(kOccupancyAttr, b.getF64FloatAttr(plan->occupancy));
  }

  round.tensors.clear();
  for (RowTensor result : results) {
    b.setOriginOf(result.value);
    Value made = inside.lookup(result.value);
    if (result.rowDims > 0)
      made =
          startExchange(b.reshape(made, joined({plan->peers, plan->capacity}, shapeOfRow(result))),
                        "rows come back from their experts");
    round.tensors.push_back(made);
  }
}

//===------------------------------------------------------------------------------------------===//
// The way back
//===------------------------------------------------------------------------------------------===//

/// To a type in which it can be added up.
static Value summable(TensorBuilder &b, Value term) {
  return elementOf(term).isInteger(1) ? b.convert(term, b.getI32Type()) : b.widen(term);
}

/// What these rounds add to a result. Each row looks its own up, so nothing is scattered.
Value Dispatcher::collect(size_t result, ArrayRef<Round> rounds) {
  RowTensor tensor = results[result];
  b.setOriginOf(tensor.value);
  int64_t each = elementCount(shapeOf(region.groups).drop_front(tensor.rowDims));
  Value total;
  for (const Round &round : rounds) {
    Value term = round.tensors[result];
    if (tensor.rowDims > 0) {
      Value table = b.reshape(awaitExchange(term),
                              joined({plan->peers * plan->capacity}, shapeOfRow(tensor)));
      Value slots = b.reshape(buckets->locateRows(round.number), {plan->rows / each, each});
      std::string row = Subscripts::alphabet(rankOf(table) - 1);
      term = b.gather(spell("Z" + row, "TK", "TK" + row), table, slots);
      term = b.select(b.less(b.broadcast(slots, shapeOf(term), {0, 1}), 0), b.constantLike(term, 0),
                      term);
    }
    term = summable(b, term);
    total = total ? b.add(total, term) : term;
  }
  return tensor.rowDims > 0 ? b.reduce(Reduction::Sum, total, 1) : total;
}

/// All rounds are sent before the first is computed, so that their transfers overlap its work.
SmallVector<Value> Dispatcher::runRounds(ArrayRef<Value> numbers) {
  b.setOrigin(region.ops.front().first);
  auto rounds = llvm::map_to_vector(numbers, [&](Value number) { return send(number); });
  for (Round &round : rounds)
    compute(round);
  return llvm::map_to_vector(llvm::seq(results.size()),
                             [&](size_t result) { return collect(result, rounds); });
}

SmallVector<Value> Dispatcher::addOverflow(ArrayRef<Value> totals) {
  b.setOrigin(region.ops.front().first);
  Value first = b.constantLike(longest, static_cast<double>(plan->usualRounds * plan->capacity));
  SmallVector<Value> inits{b.less(first, longest), first};
  llvm::append_range(inits, totals);
  auto loop = WhileOp::create(b, inits);
  loop->setAttr(WhileOp::kRareAttr, b.getUnitAttr());

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  Value number = loop.getCarries()[1];
  SmallVector<Value> terms = runRounds(number);
  Value next = b.add(number, static_cast<double>(plan->capacity));
  SmallVector<Value> yielded{b.less(next, longest), next};
  for (auto [total, term] : llvm::zip(loop.getCarries().drop_front(2), terms))
    yielded.push_back(b.add(total, term));
  YieldOp::create(b, yielded);
  return loop.getResults().drop_front(2);
}

Value Dispatcher::finish(RowTensor result, Value total) {
  b.setOriginOf(result.value);
  Type element = elementOf(result.value);
  if (element.isFloat())
    total = b.convert(total, element);
  if (result.rowDims > 0) {
    Layout own =
        stackedOver(plan->gathered, joined({shapeOf(total).front() / groupSize(plan->gathered)},
                                           shapeOfRow(result)));
    Layout terms = replicatedLayout(own.shape);
    terms.sharding.setPartial(plan->summed, Combiner::Sum);
    total = b.reshard(total, terms, own.sharding,
                      because("the results of each device's experts are added up"));
  }
  return b.convert(b.reshape(total, shapeOf(result.value)), element);
}

void Dispatcher::run(const DispatchPlan &given) {
  plan = &given;
  buckets.emplace(b, given, problem.experts, gatherRows({region.groups, rankOf(region.groups)}));
  if (plan->mayOverflow())
    longest = buckets->findLongest();
  for (RowTensor input : inputs)
    tables.push_back(gatherRows(input));

  SmallVector<Value> numbers;
  for (int64_t round : llvm::seq(plan->usualRounds))
    numbers.push_back(b.scalarTensor(b.getI64Type(), static_cast<double>(round * plan->capacity)));
  SmallVector<Value> totals = runRounds(numbers);
  if (plan->mayOverflow())
    totals = addOverflow(totals);
  for (auto [result, total] : llvm::zip(results, totals))
    result.value.replaceAllUsesWith(finish(result, total));

  for (Operation *dependent : region.dependents)
    dependent->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
  for (Operation *op : llvm::reverse(region.ops.keys()))
    op->erase();
}

} // namespace mw
