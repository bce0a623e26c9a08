// Shows the memory plan in the IR.

#include "passes/Passes.h"
#include "passes/memory/MemoryPlan.h"
#include "passes/memory/Updates.h"

namespace mw {

#define GEN_PASS_DEF_PRINTMEMORYPLAN
#include "passes/Passes.h.inc"

/// "arena + 64 + 256 i0", where i0 is the index of the outermost loop.
static std::string format(const Address &address) {
  std::string text =
      address.argument == Address::kArena ? "arena" : "arg" + std::to_string(address.argument);
  text += " + " + std::to_string(address.offset);
  for (auto [depth, stride] : llvm::enumerate(address.strides))
    if (stride != 0)
      text += llvm::formatv(" + {0} i{1}", stride, depth);
  return text;
}

namespace {

struct PrintMemoryPlan : impl::PrintMemoryPlanBase<PrintMemoryPlan> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(planUpdates(function)))
      return signalPassFailure();
    MemoryPlan plan(function, [](KernelOpInterface) { return 0; });
    Builder builder(function);
    function->setAttr("mw.arena", builder.getI64IntegerAttr(plan.arenaBytes()));
    function.walk([&](Operation *op) {
      if (!isa<KernelOpInterface, StartOp, CopyOp, DataFlowOpInterface>(op))
        return;
      auto places = llvm::map_to_vector(op->getResults(), [&](Value result) -> Attribute {
        return builder.getStringAttr(format(plan.addressOf(result)));
      });
      op->setAttr("mw.places", builder.getArrayAttr(places));
    });
  }
};

} // namespace
} // namespace mw
