#include "compiler/Placement.h"

#include "ir/Program.h"
#include "passes/propagate/Seeds.h"
#include "sharding/Parse.h"
#include "support/Error.h"
#include "support/Spelling.h"

namespace mw {
namespace {

/// Distinct names, in the order in which they were met.
struct NameList {
  std::vector<std::string> list;

  bool has(const std::string &name) const { return llvm::is_contained(list, name); }
  void add(const std::string &name) {
    if (!name.empty() && !has(name))
      list.push_back(name);
  }
};

struct AxisNames {
  NameList logical, axes;

  void add(const Rules &rules) {
    for (const Rule &rule : rules) {
      logical.add(rule.name);
      for (const std::string &axis : rule.axes)
        axes.add(axis);
    }
  }

  void add(const Mesh &mesh) {
    for (const Mesh::Dimension &dimension : mesh.dimensions())
      axes.add(dimension.name);
  }

  void addAnnotations(ModuleOp module) {
    module.walk([&](Operation *op) {
      op->getAttrDictionary().walk(
          [&](AxesAttr names) {
            for (const std::string &name : names.strings())
              logical.add(name);
          },
          [&](ShardingAttr sharding) {
            for (const std::vector<NamedSplit> &dim : sharding.getNamed().dims)
              for (const NamedSplit &split : dim)
                axes.add(split.axis);
          });
    });
  }
};

void checkRules(const Rules &rules, const AxisNames &known, const std::string &source) {
  for (const Rule &rule : rules) {
    if (!known.logical.has(rule.name))
      throw InputError(source + ": '" + rule.name + "' is not a logical axis of this program" +
                       suggestion(rule.name, known.logical.list));
    for (const std::string &axis : rule.axes)
      if (!known.axes.has(axis))
        throw InputError(source + ": '" + axis + "' is not an axis of the mesh" +
                         suggestion(axis, known.axes.list));
  }
}

std::vector<std::string> checkMesh(const Mesh &mesh, const AxisNames &used,
                                   const AxisNames &plausible) {
  std::vector<std::string> warnings;
  for (const auto &[name, size] : mesh.dimensions()) {
    if (size == 1 || used.axes.has(name))
      continue;
    std::string message = "no rule or sharding uses the mesh axis '" + name + "'";
    if (!plausible.axes.has(name))
      throw InputError("--mesh: " + message + suggestion(name, plausible.axes.list));
    warnings.push_back(message + ", so its devices all do the same work");
  }
  return warnings;
}

} // namespace

std::vector<std::string> place(ModuleOp module, const PlacementOptions &options) {
  Mesh ownMesh = getMesh(module);
  Mesh mesh = options.mesh ? parseMesh(*options.mesh, options.devices) : ownMesh;
  if (options.devices && *options.devices != mesh.deviceCount())
    throw InputError(llvm::formatv("--devices is {0}, but the mesh is {1}; give --mesh too",
                                   *options.devices, mesh.str()));

  // A mesh that lacks one of the usual axes, or of the program's own, has it with size 1.
  AxisNames known;
  known.add(withExpertAxis(defaultRules()));
  known.axes.add(kStageAxis);
  known.add(ownMesh);
  known.addAnnotations(module);
  AxisNames plausible = known;
  known.add(mesh);
  known.axes.add(Rule::kRest);

  Rules ownRules = getRules(module).value_or(Rules{});
  Rules rules = getRules(module).value_or(defaultRules());
  bool isPreset = rules == defaultRules() || rules == servingRules();
  if (options.rules) {
    ParsedRules parsed = parseRules(*options.rules);
    if (!parsed.general)
      checkRules(parsed.rules, known, "--rules");
    rules = parsed.rules;
    isPreset = parsed.isPreset;
    // The program's own table also declares its names. A general one that is silent on the cache
    // leaves it as the program has it.
    for (const Rule &own : ownRules)
      if (llvm::none_of(rules, [&](const Rule &rule) { return rule.name == own.name; }))
        rules.push_back(parsed.general && own.name.starts_with("cache_") ? own
                                                                         : Rule{own.name, {}});
  } else {
    for (RulesOp table : module.getOps<RulesOp>())
      checkRules(ownRules, known, formatLocation(table.getLoc()));
  }

  if (isPreset && mesh.find(kExpertMeshAxis))
    rules = withExpertAxis(rules);

  AxisNames used;
  used.axes.add(kStageAxis);
  used.add(rules);
  used.addAnnotations(module);
  plausible.add(rules);
  std::vector<std::string> warnings = checkMesh(mesh, used, plausible);
  setMesh(module, mesh);
  setRules(module, rules);
  return warnings;
}

} // namespace mw
