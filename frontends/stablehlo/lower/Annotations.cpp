// The ops that compute nothing, and only instruct a compiler.
#include "frontends/stablehlo/lower/Lowerings.h"
#include "ir/Program.h"

namespace mw::stablehlo {

static Values forwardOperands(OpSite &site) {
  return site.op->getNumResults() == 0 ? Values() : site.operands;
}

static Values optimizationBarrier(OpSite &site) {
  Values tensors =
      llvm::filter_to_vector(site.operands, [](Value each) { return each != nullptr; });
  if (tensors.empty())
    return site.operands;
  auto barrier = BarrierOp::create(site.b, ValueRange(tensors).getTypes(), tensors);
  unsigned next = 0;
  return llvm::map_to_vector(site.operands, [&](Value each) -> Value {
    return each ? barrier.getResult(next++) : Value();
  });
}

/// The Python package writes Flax's logical constraints so, with the names between commas. Names
/// that the program leaves out are still inferred.
static Values logicalConstraint(OpSite &site) {
  std::vector<std::string> names;
  for (StringRef name : llvm::split(site.word("backend_config"), ','))
    names.push_back(name.str());
  site.require(names.size() == rankOf(site[0]), "needs a name for each dimension");
  Value constrained = site.b.constrain(site[0], names);
  constrained.getDefiningOp()->getParentOfType<func::FuncOp>()->setAttr(kInferAxesAttr,
                                                                        site.b.getUnitAttr());
  return {constrained};
}

void addAnnotations(Lowerings &lowerings) {
  lowerings["stablehlo.custom_call @mw.constrain"] = logicalConstraint;
  lowerings["stablehlo.optimization_barrier"] = optimizationBarrier;

  // The importer applies the sharding of any op to its results, and reports a placement.
  for (StringRef name :
       {"sdy.data_flow_edge", "sdy.reshard", "sdy.sharding_constraint",
        "stablehlo.custom_call @Sharding", "stablehlo.custom_call @annotate_device_placement",
        "stablehlo.custom_call @xla.sdy.FuncResultSharding"})
    lowerings[name] = forwardOperands;

  // Tokens have become tensors without elements.
  for (StringRef name : {"stablehlo.after_all", "stablehlo.create_token"})
    lowerings[name] = [](OpSite &) { return Values(1); };

  auto ignore = [&](ArrayRef<StringRef> names, StringRef note) {
    for (StringRef name : names)
      lowerings[name] = [note](OpSite &site) {
        site.note(note);
        return forwardOperands(site);
      };
  };
  ignore({"sdy.sharding_group", "stablehlo.custom_call @xla.sdy.ShardingGroup"},
         kIgnoredShardingGroup);
  ignore({"sdy.propagation_barrier", "stablehlo.custom_call @xla.sdy.PropagationBarrier",
          "stablehlo.custom_call @ShardBarrierFrom", "stablehlo.custom_call @ShardBarrierTo"},
         "a propagation barrier is ignored: shardings propagate through it in both directions");
  ignore({"stablehlo.custom_call @LayoutConstraint"},
         "a layout constraint is ignored: the compiler chooses the order of dimensions in memory");
  ignore({"stablehlo.custom_call @InspectSharding"},
         "jax.debug.inspect_array_sharding is dropped; meshwright explain shows the shardings");
}

} // namespace mw::stablehlo
