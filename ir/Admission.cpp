#include "ir/Admission.h"

#include "ir/Program.h"
#include "ir/Types.h"

#include "llvm/ADT/StringSet.h"

namespace mw {

/// With every call inlined.
constexpr int64_t kMaxOps = 1'000'000;
constexpr size_t kMaxCallDepth = 64;

static LogicalResult admitType(Type type, Location location) {
  if (isSupportedTensor(type) && !cast<RankedTensorType>(type).getEncoding())
    return success();
  return emitError(location) << type << " is not supported here: values are tensors of fixed, "
                             << "nonzero sizes, such as tensor<4x64xf32> or tensor<i64>";
}

static LogicalResult admitOp(Operation *op) {
  for (Type type : op->getResultTypes())
    if (failed(admitType(type, op->getLoc())))
      return failure();
  if (auto constant = dyn_cast<arith::ConstantOp>(op);
      constant && !isa<DenseElementsAttr>(constant.getValue()))
    return op->emitOpError("must be written with dense<...>");
  if (isa<DataFlowOpInterface, DifferentiableOpInterface, GradientOp, YieldOp, func::CallOp,
          func::ReturnOp>(op) ||
      getFactorRule(op))
    return success();
  return op->emitOpError("cannot be used in a program");
}

static LogicalResult admitFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError("needs a body of one block");
  for (BlockArgument argument : function.getArguments())
    if (failed(admitType(argument.getType(), argument.getLoc())))
      return failure();
  WalkResult walk = function.getBody().walk<WalkOrder::PreOrder>([](Operation *op) {
    if (failed(admitOp(op)))
      return WalkResult::interrupt();
    return isa<AnyAttention>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

/// Counts the ops that inlining would leave in `function`, which `callers` lead to.
static LogicalResult admitCalls(func::FuncOp function, SmallVector<Operation *> &callers,
                                int64_t &ops) {
  if (llvm::is_contained(callers, function))
    return function.emitError() << "@" << function.getName() << " calls itself; use mw.scan";
  if (callers.size() > kMaxCallDepth)
    return function.emitError() << "calls are nested more than " << kMaxCallDepth << " deep";
  callers.push_back(function);
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    if (++ops > kMaxOps)
      return op->emitError() << "the program has more than " << kMaxOps << " ops; use mw.scan";
    if (auto call = dyn_cast<func::CallOp>(op))
      return admitCalls(
          SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op, call.getCalleeAttr()), callers,
          ops);
    return WalkResult::advance();
  });
  callers.pop_back();
  return failure(walk.wasInterrupted());
}

static LogicalResult admitNames(func::FuncOp entry, ArrayRef<TensorSpec> specs, StringRef what) {
  llvm::StringSet<> seen;
  for (const TensorSpec &spec : specs)
    if (!seen.insert(spec.name).second)
      return entry.emitError() << "two " << what << " are called '" << spec.name << "'";
  return success();
}

/// In generic text, `mw.scan while` is a scan with the attribute `mw.while`.
static WalkResult upgradeToWhile(ScanOp scan) {
  if (!scan->hasAttr(WhileOp::getOperationName()))
    return WalkResult::advance();
  if (!scan.getSliced().empty() || !scan.getStacks().empty())
    return scan.emitOpError("with 'while' has no slices or stacks");
  OpBuilder builder(scan);
  auto loop = WhileOp::create(builder, scan.getLoc(), scan.getInits());
  loop.getRegion().takeBody(scan.getRegion());
  scan.replaceAllUsesWith(loop);
  scan.erase();
  return loop.verifyRegions();
}

LogicalResult admit(ModuleOp module) {
  if (module.walk(upgradeToWhile).wasInterrupted())
    return failure();
  for (Operation &op : module.getOps()) {
    if (!isa<MeshOp, RulesOp, func::FuncOp>(op))
      return op.emitOpError("cannot stand outside a function");
    if (auto function = dyn_cast<func::FuncOp>(op); function && failed(admitFunction(function)))
      return failure();
  }
  func::FuncOp entry = getEntry(module);
  if (!entry)
    return module.emitError("the program needs a function @main, or just one public function");
  if (entry.getNumResults() == 0)
    return entry.emitError() << "@" << entry.getName() << " has no result";

  SmallVector<Operation *> callers;
  int64_t ops = 0;
  return success(succeeded(admitCalls(entry, callers, ops)) &&
                 succeeded(admitNames(entry, getArgumentSpecs(entry), "arguments")) &&
                 succeeded(admitNames(entry, getResultSpecs(entry), "results")));
}

} // namespace mw
