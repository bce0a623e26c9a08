// Gives the arguments and the results shardings that a `NamedSharding` of JAX's can express.

#include "ir/Program.h"
#include "ir/State.h"
#include "passes/Passes.h"
#include "passes/reshard/ShardedType.h"

namespace mw {

#define GEN_PASS_DEF_PLAINBOUNDARY
#include "passes/Passes.h.inc"

/// Keeps each dimension's leading splits that take a whole axis and leave no padding, and makes
/// them contiguous.
static Sharding plainShardingOf(const Layout &layout, const Mesh &mesh) {
  Sharding plain = Sharding::replicated(layout.shape.size());
  for (auto [kept, splits, whole] : llvm::zip(plain.dims, layout.sharding.dims, layout.shape)) {
    int64_t size = whole;
    for (const Split &split : splits) {
      if (split.axis.size != mesh.dimensions()[split.axis.index].size ||
          size % split.axis.size != 0)
        break;
      kept.push_back({split.axis});
      size /= split.axis.size;
    }
  }
  return plain;
}

namespace {

struct PlainBoundary : impl::PlainBoundaryBase<PlainBoundary> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Mesh mesh = getMesh(function);
    auto plainType = [&](Value tensor) -> Type {
      Sharding plain = plainShardingOf(layoutOf(tensor, mesh), mesh);
      return plain == shardingOf(tensor, mesh) ? tensor.getType()
                                               : shardedType(tensor, plain, mesh);
    };
    auto cause = [](const TensorSpec &spec) {
      return "XLA takes and gives " + spec.name + " in even shards, in their natural order";
    };

    auto b = OpBuilder::atBlockBegin(&function.front());
    for (auto [argument, spec] : llvm::zip(function.getArguments(), getArgumentSpecs(function))) {
      Type inner = argument.getType();
      if (argument.setType(plainType(argument));
          argument.getType() == inner || argument.use_empty())
        continue;
      auto reshard = ReshardOp::create(b, argument.getLoc(), inner, argument, cause(spec));
      argument.replaceAllUsesExcept(reshard, reshard);
    }

    Operation *terminator = function.front().getTerminator();
    b.setInsertionPoint(terminator);
    for (auto [result, spec] : llvm::zip(terminator->getOpOperands(), getResultSpecs(function))) {
      if (Type outer = plainType(result.get()); outer != result.get().getType())
        result.set(ReshardOp::create(b, result.get().getLoc(), outer, result.get(), cause(spec)));
      // XLA decides what is updated in place.
      if (getUpdatedArgument(function, result.getOperandNumber()))
        function.setResultAttr(result.getOperandNumber(), kMayCopyAttr, b.getUnitAttr());
    }
    function.setFunctionType(
        b.getFunctionType(function.front().getArgumentTypes(), terminator->getOperandTypes()));
  }
};

} // namespace
} // namespace mw
