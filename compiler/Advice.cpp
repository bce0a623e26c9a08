#include "compiler/Advice.h"

#include "ir/Phase.h"
#include "ir/Program.h"
#include "ir/State.h"
#include "passes/reshard/ShardedType.h"
#include "sharding/AxisSets.h"
#include "sharding/Parse.h"
#include "support/Error.h"
#include "support/Quantity.h"
#include "support/Spelling.h"

namespace mw {

/// Keeps the few largest of those that are a significant part of the peak.
static void addLargest(std::vector<Report::Advice> found, Report &report) {
  constexpr int64_t kLeastBytes = 1 << 20, kPartsOfPeak = 20, kMostOfKind = 3;
  llvm::stable_sort(found, [](const auto &a, const auto &b) { return a.bytes > b.bytes; });
  for (const Report::Advice &each : ArrayRef(found).take_front(kMostOfKind))
    if (each.bytes >= std::max(kLeastBytes, report.peakBytes / kPartsOfPeak))
      report.advice.push_back(each);
}

static std::string idleAxes(const Sharding &sharding, const Mesh &mesh) {
  std::vector<std::string> names;
  for (const Mesh::Dimension &dimension : mesh.dimensions())
    for (Axis axis : subtract(std::vector{*mesh.find(dimension.name)}, sharding.usedAxes()))
      if (axis.size > 1)
        names.push_back(mesh.name(axis));
  return join(names, ", ");
}

void adviseOnTensors(const Executable &executable, func::FuncOp sharded, Report &report) {
  const Mesh &mesh = executable.mesh;
  auto shardBytes = [&](Value tensor) {
    return elementCount(layoutOf(tensor, mesh).localShape()) *
           byteWidth(getDType(tensor.getType()));
  };
  auto copiesOf = [&](Value tensor) {
    return mesh.deviceCount() / groupSize(shardingOf(tensor, mesh).usedAxes());
  };
  std::vector<Report::Advice> replicated, upcasts;
  auto checkCopies = [&](Value tensor, const std::string &name) {
    if (copiesOf(tensor) > 1)
      replicated.push_back({"replicated",
                            llvm::formatv("{0} takes {1} on each device, and {2} devices hold each "
                                          "shard of it: no rule shards it over {3}",
                                          name, formatBytes(shardBytes(tensor)), copiesOf(tensor),
                                          idleAxes(shardingOf(tensor, mesh), mesh)),
                            shardBytes(tensor)});
  };

  int64_t cacheCopies = 1;
  bool cacheHasUsualName = false;
  for (auto [tensor, argument] : llvm::zip(sharded.getArguments(), executable.arguments)) {
    auto state = sharded.getArgAttrOfType<StringAttr>(tensor.getArgNumber(), kStateAttr);
    if (!state) {
      checkCopies(tensor, argument.spec.name);
    } else if (state == kCacheState) {
      cacheCopies = std::max(cacheCopies, copiesOf(tensor));
      auto axes = sharded.getArgAttrOfType<AxesAttr>(tensor.getArgNumber(), kAxesAttr);
      cacheHasUsualName |= axes && llvm::is_contained(axes.strings(), "cache_length");
    }
  }
  if (cacheCopies > 1) {
    report.notes.push_back(llvm::formatv(
        "the cache is duplicated: {0} devices hold each shard of it; {1}", cacheCopies,
        cacheHasUsualName ? "add the rule cache_length=rest"
                          : "add a rule NAME=rest for the logical axis of its tokens"));
    report.advice.push_back({"duplicated_cache", report.notes.back(),
                             report.memory.kvCache - report.memory.kvCache / cacheCopies});
  }

  // Elementwise work is fused, so only the operands and results of these are sure to be stored.
  auto storesOperands = llvm::IsaPred<Contraction, AttentionOp, ReshardOp, func::ReturnOp>;
  sharded.walk([&](Operation *op) {
    if (isa<EinsumOp, AttentionOp>(op) && phaseOf(op) == Phase::Forward)
      checkCopies(op->getResult(0), "the result at " + formatLocation(op->getLoc()));
    if (auto upcast = dyn_cast<arith::ExtFOp>(op); upcast &&
                                                   isa<RankedTensorType>(upcast.getType()) &&
                                                   llvm::any_of(op->getUsers(), storesOperands))
      upcasts.push_back(
          {"upcast",
           llvm::formatv(
               "the upcast from {0} to {1} at {2} is stored, and takes {3} on each device",
               toString(getDType(upcast.getIn().getType())), toString(getDType(upcast.getType())),
               formatLocation(op->getLoc()), formatBytes(shardBytes(upcast))),
           shardBytes(upcast)});
  });
  addLargest(replicated, report);
  addLargest(upcasts, report);
}

/// A general table is expected to have rules that this program or this mesh has no use for.
static void adviseOnRules(ModuleOp program, const CompileOptions &options, Report &report) {
  ParsedRules given = options.placement.rules ? parseRules(*options.placement.rules)
                                              : ParsedRules{getRules(program).value_or(Rules())};
  if (given.general || given.rules == servingRules())
    return;
  for (const Rule &rule : given.rules) {
    auto uses = llvm::make_filter_range(
        report.rules, [&](const Report::RuleUse &use) { return use.rule == rule.str(); });
    if (!rule.axes.empty() && !uses.empty() &&
        llvm::none_of(uses, std::mem_fn(&Report::RuleUse::fired)))
      report.advice.push_back(
          {"unused_rule", "the rule " + rule.str() + " never fires: " + uses.begin()->note});
  }
}

/// A fingerprint of a device's work and memory. It leaves out the causes, which may name the
/// constraint.
static std::string outline(const Lowering &lowering) {
  const Report &report = lowering.report();
  std::string text = llvm::formatv("{0} {1} {2}", report.peakBytes, report.flops, report.sentBytes);
  const Executable &executable = lowering.compilation.executable;
  for (const Transfer &transfer : executable.transfers)
    text.append(toString(transfer.collective.kind))
        .append(toString(transfer.collective.to.sharding, report.mesh));
  for (const Executable::Argument &argument : executable.arguments)
    text += toString(argument.sharding, report.mesh);
  for (const Executable::Result &result : executable.results)
    text += toString(result.sharding, report.mesh);
  return text;
}

/// A partial sum has to be reduced somewhere, so a constraint does not force that.
static bool isReduction(const Report::Traffic &traffic) {
  return traffic.kind == toString(CollectiveKind::AllReduce) ||
         traffic.kind == toString(CollectiveKind::ReduceScatter);
}

static void adviseOnConstraints(ModuleOp program, CompileOptions options, const Target &target,
                                Report &report) {
  // An importer's own constraints have names for locations, and are not the user's to change.
  llvm::SetVector<Location> places;
  int64_t ops = 0;
  program.walk([&](Operation *op) {
    ++ops;
    if (isa<ConstrainOp>(op) && op->getLoc()->findInstanceOf<FileLineColLoc>())
      places.insert(op->getLoc());
  });

  constexpr int64_t kMostOpsLoweredAgain = 20'000;
  int64_t trialsLeft = kMostOpsLoweredAgain / ops;
  options.verifies = options.illustrates = false;
  options.inputs = nullptr;
  std::optional<std::string> withAll;
  OwningOpRef<ModuleOp> trimmed = program.clone();
  for (Location place : places) {
    std::string where = formatLocation(place);
    int64_t forced = 0;
    for (const Report::Traffic &each : report.collectives)
      if (each.location == where && !isReduction(each))
        forced += each.sentBytes;
    if (forced > 0)
      report.advice.push_back(
          {"forced_reshard",
           "the constraint at " + where + " forces a reshard, which sends " + formatBytes(forced),
           forced});
    if (forced > 0 || trialsLeft-- <= 0)
      continue;

    // The idle constraints found so far stay removed, so that all of them can be removed together.
    OwningOpRef<ModuleOp> without = trimmed->clone();
    without->walk([&](ConstrainOp op) {
      if (op.getLoc() != place)
        return;
      op.replaceAllUsesWith(op.getInput());
      op.erase();
    });
    if (!withAll)
      withAll = outline(lower(program, options, target));
    try {
      if (outline(lower(*without, options, target)) != withAll)
        continue;
    } catch (const InputError &) {
      continue;
    }
    report.advice.push_back({"idle_constraint", "the constraint at " + where + " changes nothing"});
    trimmed = std::move(without);
  }
}

void adviseOnAnnotations(ModuleOp program, const CompileOptions &options, const Target &target,
                         Report &report) {
  if (report.mesh.deviceCount() == 1)
    return;
  adviseOnConstraints(program, options, target, report);
  adviseOnRules(program, options, report);
}

} // namespace mw
