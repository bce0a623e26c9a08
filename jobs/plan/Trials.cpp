#include "jobs/plan/Trials.h"

#include "compiler/Lowering.h"
#include "ir/Program.h"
#include "passes/propagate/Seeds.h"
#include "runtime/SystemCores.h"
#include "sharding/Parse.h"
#include "support/Error.h"

namespace mw {

/// The axes that send the most are minor, so that they lie within a host.
static const std::vector<std::string> kUsualAxes{"dp", "fsdp", "sp", "tp"};

Trials::Trials(ProgramOptions program, CompileOptions options)
    : source(std::move(program)), base(std::move(options)), imported(std::min(usableCores(), 16)),
      pool(std::ssize(imported), Waiting::Sleep) {
  ModuleOp module = moduleOf({.accumulate = source.step ? source.step->accumulate : 1}, 0);
  ownRules = getRulesOrDefault(module);
  Mesh mesh = base.placement.mesh ? parseMesh(*base.placement.mesh, base.placement.devices)
                                  : getMesh(module);
  for (const Mesh::Dimension &dimension : mesh.dimensions())
    axisNames.push_back(dimension.name);
  if (!base.placement.mesh && llvm::all_of(axisNames, [](const std::string &name) {
        return llvm::is_contained(kUsualAxes, name);
      }))
    axisNames = kUsualAxes;
}

ModuleOp Trials::moduleOf(const Choices &choices, int thread) {
  ProgramOptions own = source;
  if (own.step)
    own.step->accumulate = choices.accumulate;
  return imported[thread].try_emplace(choices.accumulate, own).first->second.module();
}

CompileOptions Trials::optionsOf(const Choices &choices) const {
  std::vector<Mesh::Dimension> dimensions;
  for (auto [name, size] : llvm::zip(axisNames, choices.mesh))
    if (size > 1 || axisNames != kUsualAxes)
      dimensions.push_back({name, size});
  CompileOptions options = base;
  options.placement = {dimensions.empty() ? "dp=1" : Mesh(dimensions).str(), choices.rules};
  options.attention = choices.attention;
  options.remat = choices.remat;
  options.tokenBlock = choices.tokenBlock;
  return options;
}

Rules Trials::rulesOf(const Choices &choices) const {
  return choices.rules ? parseRules(*choices.rules).rules : ownRules;
}

void Trials::forEach(ArrayRef<Choices> list, function_ref<void(const Choices &, int)> work) {
  pool.runAndRethrow(std::ssize(list),
                     [&](int64_t index, int thread) { work(list[index], thread); });
}

const Trial &Trials::lower(const Choices &choices, int thread) {
  if (std::scoped_lock lock(mutex); done.contains(choices))
    return done.at(choices);
  Trial trial{choices};
  CompileOptions options = optionsOf(choices);
  options.verifies = options.illustrates = false;
  try {
    trial.report =
        mw::lower(moduleOf(choices, thread), options, *createTarget(options)).compilation.report;
  } catch (const InputError &error) {
    trial.obstacle = error.what();
  }
  std::scoped_lock lock(mutex);
  return done.try_emplace(choices, std::move(trial)).first->second;
}

Report Trials::explain(const Choices &choices) {
  CompileOptions options = optionsOf(choices);
  options.memory.reset();
  return plan(moduleOf(choices, 0), options).report;
}

} // namespace mw
