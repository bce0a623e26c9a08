#include "passes/propagate/Seeds.h"

#include "ir/Program.h"
#include "ir/Types.h"
#include "support/Spelling.h"

namespace mw {

std::vector<Seed> collectSeeds(func::FuncOp function) {
  std::vector<Seed> seeds;
  for (auto [index, spec] : llvm::enumerate(getArgumentSpecs(function))) {
    auto axes = function.getArgAttrOfType<AxesAttr>(index, kAxesAttr);
    auto sharding = function.getArgAttrOfType<ShardingAttr>(index, kShardingAttr);
    if (axes || sharding)
      seeds.push_back({function.getArgument(index), spec.name, axes, sharding});
  }
  function.walk([&](ConstrainOp op) {
    seeds.push_back({op, "the constraint at " + formatLocation(op.getLoc()), op.getAxesAttr(),
                     op.getShardingAttr()});
    if (auto open = op->getAttrOfType<DenseI64ArrayAttr>(kOpenAttr))
      seeds.back().open = open;
  });
  return seeds;
}

Rules getRulesOrDefault(ModuleOp module) {
  return getRules(module).value_or(
      getMesh(module).find(kExpertMeshAxis) ? withExpertAxis(defaultRules()) : defaultRules());
}

static LogicalResult checkNames(const Seed &seed, const Rules &rules) {
  std::vector<std::string> known;
  for (const Rules &table : {rules, withExpertAxis(defaultRules())})
    for (const Rule &rule : table)
      if (!llvm::is_contained(known, rule.name))
        known.push_back(rule.name);
  for (const std::string &name : seed.axes.strings())
    if (!name.empty() && !llvm::is_contained(known, name))
      return emitError(seed.value.getLoc())
             << "'" << name << "' is not a logical axis" << suggestion(name, known)
             << " (a rule such as '" << name << " -> none' declares a new one)";
  return success();
}

FailureOr<Annotation> resolveSeed(const Seed &seed, const Rules &rules, const Mesh &mesh) {
  Annotation annotation(rankOf(seed.value));
  if (seed.axes) {
    if (failed(checkNames(seed, rules)))
      return failure();
    annotation.names = seed.axes.strings();
  }

  if (seed.sharding) {
    if (std::optional<std::string> misfit = seed.sharding.getNamed().misfit(mesh))
      return emitError(seed.value.getLoc()) << *misfit;
    annotation.sharding = seed.sharding.on(mesh);
    annotation.outright = true;
    for (auto [cause, splits] : llvm::zip(annotation.causes, annotation.sharding.dims))
      if (!splits.empty())
        cause = {Cause::kOutright, "given for " + seed.label};
    return annotation;
  }

  ResolvedRules resolved = resolveRules(rules, mesh, annotation.names, shapeOf(seed.value).vec());
  annotation.sharding = resolved.sharding;
  for (const RuleOutcome &outcome : resolved.outcomes)
    if (outcome.fired && !resolved.sharding.dims[outcome.dim].empty())
      annotation.causes[outcome.dim] = {static_cast<int64_t>(outcome.rule) + 1,
                                        "rule " + rules[outcome.rule].str() + " on " + seed.label};
  return annotation;
}

} // namespace mw
