// Rewrites a function over sharded tensors to the one that each device runs on its tiles.

#include "ir/DeadCode.h"
#include "ir/Letters.h"
#include "ir/Program.h"
#include "passes/Passes.h"
#include "passes/experts/ExpertSharding.h"
#include "passes/partition/AttentionKernels.h"
#include "passes/partition/PartitionAttention.h"
#include "passes/partition/PartitionOrder.h"
#include "passes/recurrence/PartitionRecurrence.h"
#include "passes/recurrence/PrefixScan.h"
#include "passes/reshard/ShardedType.h"
#include "passes/stages/Stages.h"
#include "sharding/Exchange.h"
#include "sharding/Reshard.h"

namespace mw {

#define GEN_PASS_DEF_PARTITION
#include "passes/Passes.h.inc"

namespace {

/// Builds the new body beside the old one, which keeps its sharded types until the end.
class Partitioner {
public:
  Partitioner(const Mesh &mesh, const Machine &machine, Chunking chunking, Block *entry,
              Location location)
      : b(mesh, entry, location), machine(machine), chunking(chunking) {}

  LogicalResult partitionBlock(Block &global, Block &local) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(&local);
    for (Value argument : global.getArguments())
      tiles.map(argument, local.addArgument(tileType(argument), argument.getLoc()));
    for (Operation &op : global) {
      b.setOrigin(&op);
      LogicalResult done =
          llvm::TypeSwitch<Operation *, LogicalResult>(&op)
              .Case<DataFlowOpInterface, AnyAttention>([&](auto each) { return partition(each); })
              .Case<SortOp, TopKOp>([&](auto each) {
                tiles.map(each.getResults(), partitionOrder(b, each, tilesOf(each->getOperands())));
                return success();
              })
              .Case<RecurrenceOp, RecurrenceGradOp>([&](auto each) {
                tiles.map(each->getResults(),
                          partitionRecurrence(b, each, operandTiles(each), chunking));
                return success();
              })
              .Case<ReshardOp, GroupedMatmulOp, CumsumOp, RollOp, IotaOp, GatherOp, ScatterOp,
                    UpdateOp, SliceOp, PadOp, DequantizeOp>([&](auto each) {
                tiles.map(each.getResult(), tileOf(each));
                return success();
              })
              .Default([&](Operation *each) { return runOnTiles(each); });
      if (failed(done))
        return failure();
    }
    return success();
  }

private:
  RankedTensorType tileType(Value global) {
    return RankedTensorType::get(layout(global).localShape(), elementOf(global));
  }

  Layout layout(Value global) { return layoutOf(global, b.mesh); }
  Value tile(Value global) { return tiles.lookup(global); }
  SmallVector<Value> tilesOf(ValueRange globals) {
    return llvm::map_to_vector(globals, [&](Value global) { return tile(global); });
  }

  Value hidePadding(Value local, Value global, size_t dim, Combiner combiner) {
    bool isZeroAlready = combiner == Combiner::Sum && global.getDefiningOp<DequantizeOp>();
    return isZeroAlready ? local : b.hidePadding(local, layout(global), dim, combiner);
  }

  /// Where an op reduces, no operand's padding may count.
  SmallVector<Value> operandTiles(Operation *op) {
    SmallVector<Value> operands = tilesOf(op->getOperands());
    if (std::optional<FactorRule> rule = getFactorRule(op))
      for (auto [operand, global, dims] : llvm::zip(operands, op->getOperands(), rule->tensors))
        for (auto [dim, factors] : llvm::enumerate(dims))
          if (factors.size() == 1 && rule->factors[factors.front()].kind == FactorKind::Reduced)
            operand = hidePadding(operand, global, dim, rule->combiner);
    return operands;
  }

  /// Most ops are the same on tiles.
  LogicalResult runOnTiles(Operation *op) {
    runWith(op, operandTiles(op));
    return success();
  }

  Operation *runWith(Operation *op, ArrayRef<Value> operands) {
    Operation *local = b.clone(*op, tiles);
    local->setOperands(operands);
    for (auto [result, global] : llvm::zip(local->getResults(), op->getResults()))
      retype(result, tileType(global));
    return local;
  }

  LogicalResult partition(DataFlowOpInterface op) {
    Operation *local = b.cloneWithoutRegions(*op, tiles);
    for (auto [result, global] : llvm::zip(local->getResults(), op->getResults()))
      result.setType(tileType(global));
    if (auto scan = dyn_cast<ScanOp>(*op))
      noteStages(scan, cast<ScanOp>(local));
    for (auto [region, global] : llvm::zip(local->getRegions(), op->getRegions()))
      if (failed(partitionBlock(global.front(), region.emplaceBlock())))
        return failure();
    return success();
  }

  /// Keeps what `mw-schedule-stages` must know of the shardings.
  void noteStages(ScanOp global, ScanOp local) {
    if (isStaged(global)) {
      local->setAttr(kLayersAttr, global.getTurnsAttr());
      local.setTurns(localSize(global.getTripCount(), stageSplitsOf(global, b.mesh)));
    } else if (auto staged =
                   llvm::find_if(*global.getBody(), [](Operation &op) { return isStaged(&op); });
               staged != global.getBody()->end()) {
      SmallVector<int64_t> numbers;
      for (OpResult result : global.getResults())
        if (!layout(result).sharding.isFree(stageSplitsOf(&*staged, b.mesh).front().axis))
          numbers.push_back(result.getResultNumber());
      local->setAttr(kPerStageAttr, b.getDenseI64ArrayAttr(numbers));
    }
  }

  LogicalResult partition(AnyAttention op) {
    FailureOr<SmallVector<Value>> results =
        partitionAttention(b, op, tilesOf(op->getOperands()), machine);
    if (succeeded(results))
      tiles.map(op->getResults(), *results);
    return results;
  }

  /// Every code is finite, so a scale of 0 makes padding 0, and a matmul can still widen the codes
  /// itself.
  Value tileOf(DequantizeOp op) {
    Value scales = tile(op.getScales());
    for (size_t dim : llvm::seq(rankOf(scales)))
      scales = b.hidePadding(scales, layout(op.getScales()), dim, Combiner::Sum);
    return runWith(op, {tile(op.getCodes()), scales})->getResult(0);
  }

  Value tileOf(CumsumOp op) { return partitionCumsum(b, op, tile(op.getInput())); }

  Value tileOf(ReshardOp op) {
    return b.reshard(tile(op.getInput()), layout(op.getInput()), layout(op).sharding,
                     op.getCause());
  }

  /// A row of padding gets no group. The groups keep their global numbers until they are
  /// dispatched.
  Value tileOf(GroupedMatmulOp op) {
    Layout rows = layout(op.getGroups());
    Value &groups = routings[{op.getGroups(), op->getBlock()}];
    if (!groups) {
      groups = tile(op.getGroups());
      for (size_t dim : llvm::seq(rows.shape.size()))
        groups = b.hidePadding(groups, rows, dim, Combiner::Max);
    }
    Subscripts letters = op.getSubscripts();
    auto operand = [&](Value global, StringRef word) {
      Value local = tile(global);
      for (auto [dim, letter] : llvm::enumerate(word))
        if (letters.lhs.contains(letter) && letters.rhs.contains(letter) &&
            !op.getRowLetters().contains(letter))
          local = hidePadding(local, global, dim, Combiner::Sum);
      return local;
    };
    Value lhs = operand(op.getLhs(), letters.lhs), rhs = operand(op.getRhs(), letters.rhs);
    auto local = cast<GroupedMatmulOp>(runWith(op, {lhs, rhs, groups}));
    if (Layout grouped = layout(op.getGrouped()); !grouped.sharding.dims.front().empty())
      ExpertSharding{grouped.shape.front(), grouped.sharding.dims.front(), rows.sharding.usedAxes()}
          .attachTo(local, b.mesh);
    return local;
  }

  /// Each element's global index along `dim`, in the shape of a tile.
  Value positionsIn(const Layout &whole, size_t dim) {
    if (whole.sharding.dims[dim].empty())
      return b.iota(whole.localShape(), dim);
    return b.broadcast(b.positions(whole.shape[dim], whole.sharding.dims[dim]), whole.localShape(),
                       static_cast<int64_t>(dim));
  }

  Value tileOf(IotaOp op) { return b.convert(positionsIn(layout(op), op.getDim()), elementOf(op)); }

  /// Where this device holds each of `indices` along `dim` of a table, or -1.
  Value ownIndices(const Layout &table, size_t dim, Value indices) {
    int64_t size = table.shape[dim];
    indices = b.clamp(b.convert(indices, b.getI64Type()), 0, static_cast<double>(size - 1));
    return b.localIndices(size, table.sharding.dims[dim], indices);
  }

  /// `values`, spelt `word`, with `fill` wherever `indices`, spelt `letters`, are -1.
  Value fillElsewhere(Value values, StringRef word, Value indices, StringRef letters, Value fill) {
    Value spread = b.broadcast(indices, shapeOf(values), placesIn(word, letters));
    return b.select(b.less(spread, 0), fill, values);
  }

  /// A device answers the lookups that fall into its part of the table, and gives 0 for the rest.
  Value tileOf(GatherOp op) {
    Layout table = layout(op.getTable());
    Value indices = tile(op.getIndices());
    if (table.sharding.dims[op.getIndexedDim()].empty())
      return b.gather(op.getSpec(), tile(op.getTable()), indices);

    indices = ownIndices(table, op.getIndexedDim(), indices);
    Value found = b.gather(op.getSpec(), tile(op.getTable()), indices);
    Subscripts subscripts = op.getSubscripts();
    return fillElsewhere(found, subscripts.result, indices, subscripts.rhs,
                         b.constantLike(found, 0));
  }

  /// A device takes the updates that fall into its part of the result.
  Value tileOf(ScatterOp op) {
    Value updates = operandTiles(op).front(), indices = tile(op.getIndices());
    if (!layout(op).sharding.dims[op.getIndexedDim()].empty()) {
      Subscripts subscripts = op.getSubscripts();
      indices = ownIndices(layout(op), op.getIndexedDim(), indices);
      updates = fillElsewhere(updates, subscripts.lhs, indices, subscripts.rhs,
                              b.identity(updates.getType(), toCombiner(op.getReduction())));
    }
    return ScatterOp::create(b, tileType(op), op.getReduction(), op.getSpec(), updates, indices);
  }

  Value tileOf(UpdateOp op) {
    Value indices = tile(op.getIndices());
    if (!layout(op).sharding.dims[op.getIndexedDim()].empty()) {
      indices = b.convert(indices, b.getI64Type());
      Value size = b.constantLike(indices, static_cast<double>(shapeOf(op)[op.getIndexedDim()]));
      indices = b.select(b.apply<arith::CmpIOp>(arith::CmpIPredicate::ult, indices, size),
                         ownIndices(layout(op), op.getIndexedDim(), indices), -1);
    }
    return UpdateOp::create(b, tileType(op), op.getSpec(), tile(op.getUpdates()), indices,
                            tile(op.getTable()));
  }

  /// If a slice or a pad moves elements along a sharded dimension, the tile whose element i is
  /// element i + offsets of the input. Otherwise null.
  Value shiftAcrossDevices(Operation *op, const Shape &offsets) {
    Layout from = layout(op->getOperand(0)), to = layout(op->getResult(0));
    for (size_t dim = 0; dim < offsets.size(); ++dim) {
      if (to.sharding.dims[dim].empty() || (offsets[dim] == 0 && from.shape[dim] == to.shape[dim]))
        continue;
      std::string cause =
          llvm::formatv("the {0} moves elements along dimension {1}, which is on [{2}]",
                        op->getName().stripDialect(), dim, toString(to.sharding.dims[dim], b.mesh));
      return b.wait(b.start(tile(op->getOperand(0)), makeExchange(from, to, offsets), cause));
    }
    return {};
  }

  Value tileOf(RollOp op) {
    Layout whole = layout(op);
    size_t dim = op.getDim();
    int64_t size = whole.shape[dim], distance = op.getDistanceAttr().getInt();
    const Splits &splits = whole.sharding.dims[dim];
    Value input = tile(op.getInput());
    if (distance == 0)
      return input;
    if (splits.empty()) {
      Value sources = b.add(b.iota(size, 0), static_cast<double>(size - distance));
      return b.take(
          input, dim,
          b.apply<arith::RemSIOp>(sources, b.constantLike(sources, static_cast<double>(size))));
    }
    if (localSize(size, splits) == 1 && !isPadded(size, splits))
      return b.wait(
          b.start(input, {CollectiveKind::Permute, axesOf(splits), whole, whole, {distance}},
                  "each device passes its part on along [" + toString(splits, b.mesh) + "]"));
    auto shifted = [&](int64_t offset) {
      Shape offsets(whole.shape.size());
      offsets[dim] = offset;
      return shiftAcrossDevices(op, offsets);
    };
    Value wrapped = shifted(size - distance), moved = shifted(-distance);
    return b.select(b.less(positionsIn(whole, dim), static_cast<double>(distance)), wrapped, moved);
  }

  Value tileOf(SliceOp op) {
    if (Value shifted = shiftAcrossDevices(op, op.getOffsets().vec()))
      return shifted;
    return b.slice(tile(op.getInput()), op.getOffsets(), layout(op).localShape());
  }

  Value tileOf(PadOp op) {
    Shape back;
    for (int64_t offset : op.getOffsets())
      back.push_back(-offset);
    Value shifted = shiftAcrossDevices(op, back);
    if (!shifted)
      return PadOp::create(b, tileType(op), tile(op.getInput()), op.getOffsets(), op.getFill());

    Value inside;
    for (auto [dim, offset, size] : llvm::enumerate(op.getOffsets(), shapeOf(op.getInput()))) {
      Value position = positionsIn(layout(op), dim);
      if (offset > 0)
        inside = b.both(inside, b.lessEqual(b.constantLike(position, double(offset)), position));
      if (offset + size < shapeOf(op)[dim])
        inside = b.both(inside, b.less(position, static_cast<double>(offset + size)));
    }
    if (!inside)
      return shifted;
    auto fill = DenseElementsAttr::get(tileType(op), Attribute(op.getFill()));
    return b.select(inside, shifted, arith::ConstantOp::create(b, fill));
  }

  DeviceBuilder b;
  const Machine &machine;
  Chunking chunking;
  IRMapping tiles;
  /// The tile of each tensor of groups, which all its grouped matmuls in one block share.
  DenseMap<std::pair<Value, Block *>, Value> routings;
};

struct Partition : impl::PartitionBase<Partition> {
  Machine machine = Machine::nominal();
  Chunking chunking = Chunking::forCaches();

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Mesh mesh = getMesh(function);
    int32_t attentions = 0;
    function.walk([&](AnyAttention op) {
      op->setAttr(kAttentionNumberAttr, Builder(op).getI32IntegerAttr(attentions++));
    });

    Block &global = function.front(), &local = function.getBody().emplaceBlock();
    if (failed(Partitioner(mesh, machine, chunking, &local, function.getLoc())
                   .partitionBlock(global, local)))
      return signalPassFailure();

    global.erase();
    function.setFunctionType(FunctionType::get(&getContext(), local.getArgumentTypes(),
                                               local.getTerminator()->getOperandTypes()));
    // They speak of whole tensors.
    function.removeArgAttrsAttr();
    for (unsigned result : llvm::seq(function.getNumResults()))
      for (StringRef name : {kAxesAttr, kShardingAttr, kWeightAttr})
        function.removeResultAttr(result, StringAttr::get(&getContext(), name));
    eraseDeadOps(function);
  }
};

} // namespace

std::unique_ptr<Pass> createPartition(const Machine &machine, bool isForAccelerators) {
  auto pass = std::make_unique<Partition>();
  pass->machine = machine;
  if (isForAccelerators)
    pass->chunking = Chunking::forAccelerators();
  return pass;
}

} // namespace mw
