// Rewrites a function over sharded tensors to the one that each device runs on its tiles.

#include "ir/Program.h"
#include "passes/DeadCode.h"
#include "passes/Passes.h"
#include "passes/partition/PartitionAttention.h"
#include "passes/reshard/ShardedType.h"
#include "sharding/Reshard.h"

namespace mw {

#define GEN_PASS_DEF_PARTITION
#include "passes/Passes.h.inc"

namespace {

/// Builds the new body beside the old one, which keeps its sharded types until the end.
class Partitioner {
public:
  Partitioner(const Mesh &mesh, Block *entry, Location location) : b(mesh, entry, location) {}

  LogicalResult partitionBlock(Block &global, Block &local) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(&local);
    tiles.map(global.getArguments(), local.getArguments());
    for (Operation &op : global) {
      b.setLoc(op.getLoc());
      LogicalResult done =
          llvm::TypeSwitch<Operation *, LogicalResult>(&op)
              .Case<ScanOp, AttentionOp>([&](auto each) { return partition(each); })
              .Case<ReshardOp, IotaOp, GatherOp, SliceOp, PadOp>([&](auto each) {
                tiles.map(each.getResult(), tileOf(each));
                return success();
              })
              .Default([&](Operation *each) { return runOnTiles(each); });
      if (failed(done))
        return failure();
    }
    return success();
  }

  RankedTensorType tileType(Value global) {
    return RankedTensorType::get(layout(global).localShape(), elementOf(global));
  }

private:
  Layout layout(Value global) { return layoutOf(global, b.mesh); }
  Value tile(Value global) { return tiles.lookup(global); }
  SmallVector<Value> tilesOf(ValueRange globals) {
    return llvm::map_to_vector(globals, [&](Value global) { return tile(global); });
  }

  /// Most ops are the same on tiles. Where one reduces, no operand's padding may count.
  LogicalResult runOnTiles(Operation *op) {
    SmallVector<Value> operands = tilesOf(op->getOperands());
    if (std::optional<FactorRule> rule = getFactorRule(op))
      for (auto [operand, global, dims] : llvm::zip(operands, op->getOperands(), rule->tensors))
        for (auto [dim, factors] : llvm::enumerate(dims))
          if (factors.size() == 1 && rule->factors[factors.front()].kind == FactorKind::Reduced)
            operand = b.hidePadding(operand, layout(global), dim, rule->combiner);

    Operation *local = b.clone(*op, tiles);
    local->setOperands(operands);
    for (auto [result, global] : llvm::zip(local->getResults(), op->getResults()))
      retype(result, tileType(global));
    return success();
  }

  LogicalResult partition(ScanOp scan) {
    auto stackTypes =
        llvm::map_to_vector(scan.getStacks(), [&](Value stack) -> Type { return tileType(stack); });
    auto local = ScanOp::create(b, scan.getTurnsAttr().getInt(), tilesOf(scan.getInits()),
                                tilesOf(scan.getSliced()), stackTypes, scan.getReverse());
    tiles.map(scan.getResults(), local.getResults());
    return partitionBlock(*scan.getBody(), *local.getBody());
  }

  LogicalResult partition(AttentionOp op) {
    FailureOr<AttentionState> results = partitionAttention(b, op, tilesOf(op.getOperands()));
    if (succeeded(results))
      tiles.map(op.getResults(), *results);
    return results;
  }

  Value tileOf(ReshardOp op) {
    return b.reshard(tile(op.getInput()), layout(op.getInput()), layout(op).sharding,
                     op.getCause());
  }

  /// Each element's global index along `dim`, in the shape of a tile.
  Value positionsIn(const Layout &whole, size_t dim) {
    if (whole.sharding.dims[dim].empty())
      return b.iota(whole.localShape(), dim);
    return b.broadcast(b.positions(whole.shape[dim], whole.sharding.dims[dim]), whole.localShape(),
                       static_cast<int64_t>(dim));
  }

  Value tileOf(IotaOp op) { return b.convert(positionsIn(layout(op), op.getDim()), elementOf(op)); }

  /// A device answers the lookups that fall into its part of the table, and gives 0 for the rest.
  Value tileOf(GatherOp op) {
    Layout table = layout(op.getTable());
    int64_t size = table.shape[op.getIndexedDim()];
    const Splits &splits = table.sharding.dims[op.getIndexedDim()];
    Value indices = tile(op.getIndices());
    if (splits.empty())
      return b.gather(op.getSpec(), tile(op.getTable()), indices);

    indices = b.clamp(b.convert(indices, b.getI64Type()), 0, static_cast<double>(size - 1));
    indices = b.localIndices(size, splits, indices);
    Value found = b.gather(op.getSpec(), tile(op.getTable()), indices);
    Subscripts subscripts = op.getSubscripts();
    auto dims = llvm::map_to_vector(
        subscripts.rhs, [&](char letter) { return int64_t(subscripts.result.find(letter)); });
    Value elsewhere = b.less(b.broadcast(indices, shapeOf(found), dims), 0);
    return b.select(elsewhere, b.constantLike(found, 0), found);
  }

  /// If a slice or a pad moves elements along a dimension that is cut, the tile whose element i is
  /// element i + offsets of the input. Otherwise null.
  Value shiftAcrossDevices(Operation *op, const Shape &offsets) {
    Layout from = layout(op->getOperand(0)), to = layout(op->getResult(0));
    for (size_t dim = 0; dim < offsets.size(); ++dim) {
      if (to.sharding.dims[dim].empty() || (offsets[dim] == 0 && from.shape[dim] == to.shape[dim]))
        continue;
      std::string cause =
          llvm::formatv("the {0} moves elements along dimension {1}, which is on [{2}]",
                        op->getName().stripDialect(), dim, toString(to.sharding.dims[dim], b.mesh));
      return b.wait(b.start(tile(op->getOperand(0)), planShift(b.mesh, from, to, offsets), cause));
    }
    return {};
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
  IRMapping tiles;
};

struct Partition : impl::PartitionBase<Partition> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Mesh mesh = getMesh(function);
    int32_t attentions = 0;
    function.walk([&](AttentionOp op) {
      op->setAttr(kAttentionNumberAttr, Builder(op).getI32IntegerAttr(attentions++));
    });

    Block &global = function.front(), &local = function.getBody().emplaceBlock();
    Partitioner partitioner(mesh, &local, function.getLoc());
    for (Value argument : global.getArguments())
      local.addArgument(partitioner.tileType(argument), argument.getLoc());
    if (failed(partitioner.partitionBlock(global, local)))
      return signalPassFailure();

    global.erase();
    function.setFunctionType(FunctionType::get(&getContext(), local.getArgumentTypes(),
                                               local.getTerminator()->getOperandTypes()));
    // They speak of whole tensors.
    function.removeArgAttrsAttr();
    function.removeResAttrsAttr();
    eraseDeadOps(function);
  }
};

} // namespace
} // namespace mw
