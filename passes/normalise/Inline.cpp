// Inlines every call into the entry function.

#include "ir/Admission.h"
#include "ir/Program.h"
#include "passes/Passes.h"
#include "passes/normalise/Decompose.h"

namespace mw {

#define GEN_PASS_DEF_INLINE
#include "passes/Passes.h.inc"

/// `value`, constrained as a signature's attributes ask, if they do.
static Value constrainAsDeclared(OpBuilder &builder, Location location, Value value,
                                 DictionaryAttr attributes) {
  auto axes = attributes ? attributes.getAs<AxesAttr>(kAxesAttr) : nullptr;
  auto sharding = attributes ? attributes.getAs<ShardingAttr>(kShardingAttr) : nullptr;
  if (!axes && !sharding)
    return value;
  return ConstrainOp::create(builder, location, value.getType(), value, axes, sharding);
}

static void constrainResults(func::FuncOp function) {
  Operation *terminator = function.front().getTerminator();
  OpBuilder builder(terminator);
  for (OpOperand &result : terminator->getOpOperands())
    result.set(constrainAsDeclared(builder, terminator->getLoc(), result.get(),
                                   function.getResultAttrDict(result.getOperandNumber())));
}

/// Replaces `call` by a copy of its callee's body, and does the same to the calls in that.
static void inlineCall(func::CallOp call) {
  auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
  OpBuilder builder(call);
  IRMapping mapping;
  for (auto [argument, operand] : llvm::zip(callee.getArguments(), call.getOperands()))
    mapping.map(argument, constrainAsDeclared(builder, argument.getLoc(), operand,
                                              callee.getArgAttrDict(argument.getArgNumber())));
  SmallVector<func::CallOp> inner;
  for (Operation &op : callee.front().without_terminator())
    builder.clone(op, mapping)->walk([&](func::CallOp each) { inner.push_back(each); });
  for (auto [result, value] :
       llvm::zip(call.getResults(), callee.front().getTerminator()->getOperands()))
    result.replaceAllUsesWith(mapping.lookup(value));
  call.erase();
  llvm::for_each(inner, inlineCall);
}

namespace {

struct Inline : impl::InlineBase<Inline> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(admit(module)))
      return signalPassFailure();
    auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
    llvm::for_each(functions, constrainResults);

    func::FuncOp entry = getEntry(module);
    entry.walk(inlineCall);
    for (func::FuncOp function : functions)
      if (function != entry)
        function.erase();
    eraseGradientDirectives(entry);
  }
};

} // namespace
} // namespace mw
