#include "passes/experts/ExpertSharding.h"

#include "ir/Program.h"
#include "passes/propagate/FactorGroup.h"
#include "passes/propagate/Seeds.h"
#include "sharding/AxisSets.h"

namespace mw {

ExpertSharding ExpertSharding::of(GroupedMatmulOp op, const Mesh &mesh) {
  auto fields = op->getAttrOfType<ArrayAttr>(kAttr);
  auto splitsAt = [&](unsigned index) {
    return cast<ShardingAttr>(fields[index]).on(mesh).dims[0];
  };
  return {cast<IntegerAttr>(fields[0]).getInt(), splitsAt(1), axesOf(splitsAt(2))};
}

void ExpertSharding::attachTo(GroupedMatmulOp op, const Mesh &mesh) const {
  Builder builder(op);
  auto attribute = [&](const Splits &each) -> Attribute {
    return ShardingAttr::get(op.getContext(), Sharding{{each}, {}}, mesh);
  };
  op->setAttr(kAttr, builder.getArrayAttr({builder.getI64IntegerAttr(count), attribute(splits),
                                           attribute(splitsOver(unite(rowAxes)))}));
}

std::vector<Axis> ExpertSharding::replicatedAxes() const {
  return subtract(axesOf(splits), rowAxes);
}

std::vector<Axis> ExpertSharding::exchangedAxes() const {
  return subtract(axesOf(splits), replicatedAxes());
}

LogicalResult markShardedGroups(func::FuncOp function) {
  SmallVector<GroupedMatmulOp> ops;
  function.walk([&](GroupedMatmulOp op) { ops.push_back(op); });
  if (ops.empty())
    return success();

  Mesh mesh = getMesh(function);
  Rules rules = getRulesOrDefault(function->getParentOfType<ModuleOp>());
  DimClasses classes = connectDims(function, Products::AsMajorFactor);
  DenseSet<TensorDim> sharded;
  for (const Seed &seed : collectSeeds(function)) {
    FailureOr<Annotation> annotation = resolveSeed(seed, rules, mesh);
    if (failed(annotation))
      return failure();
    for (auto [dim, splits] : llvm::enumerate(annotation->sharding.dims))
      if (!splits.empty())
        sharded.insert(classes.getOrInsertLeaderValue({seed.value, dim}));
  }
  for (GroupedMatmulOp op : ops)
    if (sharded.contains(classes.getOrInsertLeaderValue({op.getGrouped(), 0})))
      op->setAttr(kShardedGroupsAttr, UnitAttr::get(op.getContext()));
  return success();
}

double occupancyOf(Operation *op) {
  auto fraction = op->getAttrOfType<FloatAttr>(kOccupancyAttr);
  return fraction ? fraction.getValueAsDouble() : 1;
}

} // namespace mw
