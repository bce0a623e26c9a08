// Manual regions and their collectives, which are checked here, and stay until manual/ dissolves
// them.
#include "frontends/stablehlo/lower/Combiners.h"
#include "frontends/stablehlo/lower/Lowerings.h"
#include "frontends/stablehlo/manual/ManualRegions.h"

namespace mw::stablehlo {

static Values manualRegion(OpSite &site) {
  TensorBuilder &b = site.b;
  Shardings &shardings = site.importer.getShardings();
  const Mesh &mesh = shardings.getMesh();
  auto listed = dyn_cast_if_present<DictionaryAttr>(site.find("manual_axes"));
  site.require(listed != nullptr, "needs its manual axes");
  auto names = llvm::map_to_vector(listed, [](NamedAttribute each) { return each.getValue(); });
  Splits axes;
  for (const Mesh::Dimension &each : mesh.dimensions())
    if (each.size > 1 && llvm::is_contained(names, b.getStringAttr(each.name)))
      axes.push_back({*mesh.find(each.name)});
  for (Attribute name : names)
    site.require(isa<StringAttr>(name) && mesh.find(cast<StringAttr>(name).str()),
                 "has a manual axis that the mesh lacks");

  OperationState state(b.getLoc(), kManualRegion);
  for (size_t index : llvm::seq(site.operands.size()))
    state.addOperands(shardings.constrain(b, site[index], site.find("in_shardings"), index));
  for (Value result : site.op->getResults())
    state.addTypes(loweredType(result.getType()));
  auto listOf = [&](StringRef name, ValueRange tensors) {
    SmallVector<Attribute> all;
    for (auto [index, tensor] : llvm::enumerate(tensors))
      all.push_back(ShardingAttr::get(
          b.getContext(), shardings.read(site.find(name), index, rankOf(tensor), b.getLoc()),
          mesh));
    return b.getArrayAttr(all);
  };
  state.addAttribute(kManualAxes, ShardingAttr::get(b.getContext(), Sharding{{axes}, {}}, mesh));
  state.addAttribute(kManualInputs, listOf("in_shardings", site.op->getOperands()));
  state.addAttribute(kManualOutputs, listOf("out_shardings", site.op->getResults()));
  state.addRegion();
  Operation *region = b.create(state);

  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&region->getRegion(0));
  site.require(site.region(0).getNumArguments() == site.operands.size(),
               "needs an argument for each operand");
  for (Value argument : site.region(0).getArguments())
    body->addArgument(loweredType(argument.getType()), b.getLoc());
  Values results = site.importer.inlineRegion(site.region(0), body->getArguments());
  site.require(results.size() == region->getNumResults() && !llvm::is_contained(results, nullptr),
               "needs a tensor with elements for each result");
  for (auto [local, whole] : llvm::zip(results, region->getResults()))
    site.require(rankOf(local) == rankOf(whole), "must keep the ranks of its results");
  YieldOp::create(b, results);
  return region->getResults();
}

/// `splitKey` and `joinedKey` name the attributes with the dimension that is divided among the
/// group, and that along which the members' parts are joined. Either may be empty.
static Values collective(OpSite &site, StringRef splitKey, StringRef joinedKey) {
  TensorBuilder &b = site.b;
  auto table = dyn_cast_if_present<DenseIntElementsAttr>(
      site.find(site.find("replica_groups") ? "replica_groups" : "source_target_pairs"));
  site.require(table && table.getType().getRank() == 2 && !table.empty() &&
                   (site.find("replica_groups") || table.getType().getDimSize(1) == 2),
               "needs a table of devices");
  auto devices = llvm::map_to_vector(table, [](const APInt &each) { return each.getSExtValue(); });
  int64_t size = table.getType().getDimSize(1),
          count = site.importer.getShardings().getMesh().deviceCount();
  site.require(llvm::all_of(devices, [&](int64_t each) { return each >= 0 && each < count; }),
               "names a device that the mesh lacks");

  Values results;
  for (size_t index : llvm::seq(site.operands.size())) {
    OperationState state(b.getLoc(), site.op->getName());
    Shape shape = shapeOf(site[index]).vec();
    state.addAttribute(kDevices, b.getDenseI64ArrayAttr(devices));
    state.addAttribute(kGroupSize, b.getI64IntegerAttr(size));
    if (!splitKey.empty()) {
      int64_t dim = site.dim(splitKey, shape.size());
      site.require(shape[dim] % size == 0, "needs a dimension that its groups divide");
      shape[dim] /= size;
      state.addAttribute(kSplitDim, b.getI64IntegerAttr(dim));
    }
    if (!joinedKey.empty()) {
      int64_t dim = site.dim(joinedKey, shape.size());
      shape[dim] *= size;
      state.addAttribute(kJoinedDim, b.getI64IntegerAttr(dim));
    }
    if (site.op->getNumRegions() > 0) {
      std::optional<Reduction> reduction = reductionOf(site.region(0));
      site.require(reduction.has_value(), "can only take a sum, a maximum or a minimum");
      state.addAttribute(kReduction, ReductionAttr::get(b.getContext(), *reduction));
    }
    state.addOperands(site[index]);
    state.addTypes(typeOf(site[index]).clone(shape));
    results.push_back(b.create(state)->getResult(0));
  }
  return results;
}

void addManual(Lowerings &lowerings) {
  lowerings[kManualRegion] = manualRegion;
  lowerings[kPartitionId] = [](OpSite &site) -> Values {
    Type scalar = RankedTensorType::get({}, site.b.getI32Type());
    return site.b.create(OperationState(site.b.getLoc(), kPartitionId, {}, scalar))->getResults();
  };
  static constexpr std::array<StringRef, 3> kCollectives[] = {
      {"stablehlo.all_gather", "", "all_gather_dim"},
      {"stablehlo.all_reduce", "", ""},
      {"stablehlo.all_to_all", "split_dimension", "concat_dimension"},
      {"stablehlo.collective_permute", "", ""},
      {"stablehlo.reduce_scatter", "scatter_dimension", ""}};
  for (const auto &each : kCollectives)
    lowerings[each[0]] = [&each](OpSite &site) { return collective(site, each[1], each[2]); };
}

} // namespace mw::stablehlo
