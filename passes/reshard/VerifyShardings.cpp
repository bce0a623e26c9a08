// Checks that each op can run on its tiles, and that no partial value is taken for a whole one.

#include "ir/Program.h"
#include "passes/Passes.h"
#include "passes/reshard/Accumulation.h"
#include "passes/reshard/OpLayout.h"
#include "passes/reshard/ShardedType.h"
#include "passes/stages/Stages.h"
#include "sharding/AxisSets.h"

namespace mw {

#define GEN_PASS_DEF_VERIFYSHARDINGS
#include "passes/Passes.h.inc"

static LogicalResult verifyFit(Operation *op, ValueRange values, const Mesh &mesh) {
  for (Value value : values) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    auto sharding = type ? dyn_cast_if_present<ShardingAttr>(type.getEncoding()) : nullptr;
    if (!sharding)
      continue;
    if (sharding.getNamed().dims.size() != rankOf(value))
      return op->emitOpError("has a sharding of the wrong rank in ") << type;
    if (std::optional<std::string> misfit = sharding.getNamed().misfit(mesh))
      return op->emitOpError("has a bad sharding: ") << *misfit;
  }
  return success();
}

static LogicalResult verifyLayout(Operation *op, const FactorRule &rule, const Mesh &mesh) {
  auto actual =
      llvm::map_to_vector(getTensors(op), [&](Value tensor) { return shardingOf(tensor, mesh); });
  OpLayout layout = OpLayout::read(rule, actual);
  if (isLinear(op))
    layout.carried = actual.front().partial;
  for (auto [index, has, needs] : llvm::enumerate(actual, layout.shardings(op, rule))) {
    if (has == needs)
      continue;
    bool operand = index < op->getNumOperands();
    return op->emitOpError(operand ? "needs operand " : "gives result ")
           << (operand ? index : index - op->getNumOperands()) << " as <" << toString(needs, mesh)
           << ">, but its type says <" << toString(has, mesh) << ">";
  }
  return success();
}

static LogicalResult verifyEdges(DataFlowOpInterface op, const Mesh &mesh) {
  Splits stages = stageSplitsOf(op, mesh);
  for (const DataFlowEdge &edge : op.getDataFlowEdges()) {
    Value stack = edge.operand ? edge.operand->get() : Value(edge.result);
    if (edge.changesRank() && shardingOf(stack, mesh).dims.front() != stages)
      return op->emitOpError("cannot run along a dimension that is sharded");
  }
  auto spansStages = [&](Value tensor) {
    return isa<RankedTensorType>(tensor.getType()) &&
           !shardingOf(tensor, mesh).isFree(stages.front().axis);
  };
  if (!stages.empty() && llvm::any_of(op->getRegion(0).front(), [&](Operation &inner) {
        return usesAny(&inner, spansStages);
      }))
    return op->emitOpError(
        "is divided among stages, but its body uses a tensor that is sharded across them");
  if (Value predicate = op.getPredicate();
      predicate && !shardingOf(predicate, mesh).usedAxes().empty())
    return op->emitOpError("has a condition on which devices could disagree");
  return success();
}

static LogicalResult verifyOp(Operation *op, const Mesh &mesh) {
  if (failed(verifyFit(op, getTensors(op), mesh)))
    return failure();
  if (isa<arith::ConstantOp>(op) && isZeros(op->getResult(0)))
    return success();
  if (std::optional<FactorRule> rule = getFactorRule(op))
    return verifyLayout(op, *rule, mesh);

  if (auto reshard = dyn_cast<ReshardOp>(op)) {
    std::vector<Axis> had = shardingOf(reshard.getInput(), mesh).partial;
    for (Axis axis : shardingOf(reshard.getResult(), mesh).partial)
      if (!covers(had, axis))
        return op->emitOpError("cannot make a value partial over ") << mesh.name(axis);
  } else if (auto flow = dyn_cast<DataFlowOpInterface>(op)) {
    return verifyEdges(flow, mesh);

  } else if (isa<func::ReturnOp>(op)) {
    for (Value result : op->getOperands())
      if (!shardingOf(result, mesh).partial.empty())
        return op->emitOpError("returns a partial value");
  }
  return success();
}

namespace {

struct VerifyShardings : impl::VerifyShardingsBase<VerifyShardings> {
  void runOnOperation() override {
    Mesh mesh = getMesh(getOperation());
    if (getOperation()
            .walk([&](Operation *op) -> WalkResult { return verifyOp(op, mesh); })
            .wasInterrupted())
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace mw
