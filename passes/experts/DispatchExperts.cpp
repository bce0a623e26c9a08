// Takes the rows of grouped matmuls to the devices that have their experts, in the cheaper form.

#include "ir/DeadCode.h"
#include "ir/Program.h"
#include "passes/Passes.h"
#include "passes/experts/Dispatcher.h"

namespace mw {

#define GEN_PASS_DEF_DISPATCHEXPERTS
#include "passes/Passes.h.inc"

namespace {

struct DispatchExperts : impl::DispatchExpertsBase<DispatchExperts> {
  using Base::Base;

  Machine machine = Machine::nominal();

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (form != "auto" && !llvm::is_contained(kExpertForms, form)) {
      function.emitError() << "'" << form << "' is not a form for experts";
      return signalPassFailure();
    }
    Mesh mesh = getMesh(function);
    SmallVector<GroupedMatmulOp> ops;
    function.walk([&](GroupedMatmulOp op) {
      if (op->hasAttr(ExpertSharding::kAttr))
        ops.push_back(op);
    });
    if (ops.empty())
      return;

    Builder builder(function);
    DenseSet<Operation *> erased;
    SmallVector<Attribute> records;
    for (GroupedMatmulOp op : ops) {
      if (erased.contains(op))
        continue;
      RoutedRegion region(op);
      Dispatcher dispatcher(region, mesh);
      DispatchPlan plan = choose(dispatcher.getProblem(), mesh);
      records.push_back(builder.getArrayAttr({builder.getStringAttr(toString(plan.form)),
                                              builder.getI64IntegerAttr(plan.peers * plan.capacity),
                                              LocationAttr(op.getLoc())}));
      erased.insert_range(region.ops.keys());
      dispatcher.run(plan);
    }
    function->setAttr(kDispatchesAttr, builder.getArrayAttr(records));
    eraseDeadOps(function);
  }

  DispatchPlan choose(const DispatchPlan::Problem &problem, const Mesh &mesh) const {
    DispatchPlan gather(ExpertForm::Gather, problem, machine, fewRows),
        exchange(ExpertForm::AllToAll, problem, machine, fewRows);
    // Where all the experts' devices have the same tokens, there is nothing to exchange.
    if (exchange.peers == 1 || form == toString(ExpertForm::Gather))
      return gather;
    // A program without a loop can be replayed as a graph, which matters more than a few bytes.
    if (form == "auto" && !gather.mayOverflow() && exchange.mayOverflow())
      return gather;
    return form == "auto" && gather.seconds(problem, machine, mesh) <=
                                 exchange.seconds(problem, machine, mesh)
               ? gather
               : exchange;
  }
};

} // namespace

std::unique_ptr<Pass> createDispatchExperts(const DispatchExpertsOptions &options,
                                            const Machine &machine) {
  auto pass = std::make_unique<DispatchExperts>(options);
  pass->machine = machine;
  return pass;
}

} // namespace mw
