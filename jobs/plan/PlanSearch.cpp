#include "jobs/plan/PlanSearch.h"

#include "compiler/Compile.h"
#include "compiler/GradientProgram.h"
#include "compiler/Lowering.h"
#include "ir/Program.h"
#include "ir/Types.h"
#include "passes/propagate/Seeds.h"
#include "passes/stages/LayerLoops.h"
#include "runtime/SystemCores.h"
#include "sharding/Parse.h"

#include <set>

namespace mw {

constexpr int kMostPlanningThreads = 16;

/// The most groups of any grouped matmul.
static int64_t countExperts(ModuleOp program) {
  int64_t most = 1;
  program.walk(
      [&](GroupedMatmulOp op) { most = std::max(most, shapeOf(op.getGrouped()).front()); });
  return most;
}

PlanSearch::PlanSearch(ProgramOptions given, const CompileOptions &options, bool mayAccumulate)
    : program(std::move(given)), imported(std::min(usableCores(), kMostPlanningThreads)),
      space(spaceOf(options, mayAccumulate)),
      trials([this](int64_t microBatches, int thread) { return moduleFor(microBatches, thread); },
             static_cast<int>(imported.size()), options, meshAxes(options.placement)) {}

SearchSpace PlanSearch::spaceOf(const CompileOptions &options, bool mayAccumulate) {
  using enum AttentionForm;
  ModuleOp module = moduleFor(givenMicroBatches(), 0);
  OwningOpRef<ModuleOp> normalised = normalise(module);
  SmallVector<ScanOp> layers = findLayerLoops(getEntry(*normalised));
  return {.rules = true,
          .remat = hasGradient(module),
          .microBatches = mayAccumulate && program.step,
          .largerTokenBlocks = true,
          .attention = {Ring, AllGather, Ulysses, Hybrid},
          .batch = program.model.batch.value_or(1),
          .layers =
              layers.empty() || options.target == Backend::Xla ? 1 : layers.front().getTripCount(),
          .experts = countExperts(*normalised),
          .isServing = program.model.serving.has_value()};
}

ModuleOp PlanSearch::moduleFor(int64_t microBatches, int thread) {
  ProgramOptions own = program;
  if (own.step)
    own.step->accumulate = microBatches;
  return imported[thread].try_emplace(microBatches, own).first->second.module();
}

/// The user's, or the program's if it has names of its own, or else the usual ones.
std::vector<std::string> PlanSearch::meshAxes(const PlacementOptions &placement) {
  Mesh mesh = placement.mesh ? parseMesh(*placement.mesh, placement.devices)
                             : getMesh(moduleFor(givenMicroBatches(), 0));
  std::vector<std::string> names;
  for (const Mesh::Dimension &dimension : mesh.dimensions())
    names.push_back(dimension.name);
  if (!names.empty() && (placement.mesh || !llvm::all_of(names, isUsualMeshAxis)))
    return names;
  return kUsualMeshAxes;
}

/// The user's mesh. Otherwise the usual mixes: tp within a host, with or without stages, the batch
/// next, with or without the experts, and then the length. Other axes get all devices, each in
/// turn.
std::vector<Shape> PlanSearch::usualMeshes() {
  const CompileOptions &given = trials.options();
  const std::vector<std::string> &axes = trials.meshAxes();
  if (given.placement.mesh) {
    Mesh mesh = parseMesh(*given.placement.mesh, given.placement.devices);
    Shape sizes;
    for (const std::string &axis : axes)
      sizes.push_back(mesh.sizeOf(axis));
    return {sizes};
  }
  int64_t devices = given.placement.devices.value_or(1);
  std::set<Shape> meshes;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    Shape mesh(axes.size(), 1);
    mesh[axis] = devices;
    if (axes != kUsualMeshAxes ||
        (!space.microBatches && axes[axis] != kStageAxis && axes[axis] != kExpertMeshAxis))
      meshes.insert(mesh);
  }
  auto add = [&](std::map<std::string, int64_t> sizes) {
    Shape mesh;
    for (const std::string &axis : axes)
      mesh.push_back(sizes.try_emplace(axis, 1).first->second);
    if (elementCount(mesh) == devices)
      meshes.insert(mesh);
  };
  int64_t withinHost = std::gcd(devices, std::min<int64_t>(given.machine.devicesPerHost, 8));
  for (int64_t tp : {int64_t{1}, withinHost}) {
    for (int64_t most : {1, 2, 8}) {
      int64_t pp = std::gcd(devices / tp, most), rest = devices / tp / pp;
      // A pipeline needs rows for several micro-batches.
      int64_t rows =
          std::gcd(rest, pp > 1 && space.microBatches ? std::max<int64_t>(space.batch / (4 * pp), 1)
                                                      : space.batch);
      if (pp > space.layers)
        continue;
      for (int64_t ep : {int64_t{1}, std::gcd(rows, space.experts),
                         std::gcd(std::gcd(rows, space.experts), withinHost / tp)})
        for (int64_t fsdp :
             {rows / ep, pp > 1 ? rows / ep : std::gcd(rows / ep, withinHost), int64_t{1}})
          add({{"dp", rows / ep / fsdp},
               {kStageAxis, pp},
               {"fsdp", fsdp},
               {kExpertMeshAxis, ep},
               {"sp", rest / rows},
               {"tp", tp}});
    }
  }
  return {meshes.begin(), meshes.end()};
}

std::vector<const Trial *> PlanSearch::rank(int64_t budget, const std::optional<Choices> &start,
                                            size_t count) {
  Choices plain = defaultChoices(trials.options(), space);
  plain.microBatches = givenMicroBatches();
  std::vector<Choices> starts;
  for (const Shape &mesh : usualMeshes())
    starts.emplace_back(plain).mesh = mesh;
  if (start)
    starts.push_back(*start);
  return search(trials, space, budget, starts, count);
}

Ranking::Candidate PlanSearch::describe(const Trial &trial, bool inFull) {
  const Choices &choices = trial.choices;
  CompileOptions options = trials.optionsOf(choices);
  options.memory.reset();
  ModuleOp module = moduleFor(inFull ? choices.microBatches : givenMicroBatches(), 0);

  std::vector<std::string> flags{"--mesh", options.placement.mesh.value_or("")};
  auto add = [&](const char *flag, StringRef value) {
    flags.insert(flags.end(), {flag, value.str()});
  };
  if (choices.rules)
    add("--rules", *choices.rules);
  if (choices.attention)
    add("--attention", toString(*choices.attention));
  if (choices.remat)
    add("--remat", toString(*choices.remat));
  if (choices.tokenBlock)
    add("--token-block", choices.tokenBlock == 0 ? "none" : std::to_string(*choices.tokenBlock));
  if (choices.interleave)
    add("--interleave", std::to_string(*choices.interleave));
  if (choices.microBatches > 1)
    add("--accumulate", std::to_string(choices.microBatches));
  OwningOpRef<ModuleOp> placed = module.clone();
  place(*placed, options.placement);
  return {inFull ? plan(module, options).report : *trial.report, flags, getRulesOrDefault(*placed),
          choices.microBatches};
}

} // namespace mw
