#include "compiler/search/Trials.h"

#include "compiler/Lowering.h"
#include "support/Error.h"

namespace mw {

Trials::Trials(ProgramSource source, int threads, CompileOptions options,
               std::vector<std::string> meshAxes)
    : source(std::move(source)), given(std::move(options)), axes(std::move(meshAxes)),
      pool(threads, Waiting::Sleep) {}

CompileOptions Trials::optionsOf(const Choices &choices) const {
  CompileOptions options = given;
  if (!axes.empty()) {
    std::vector<Mesh::Dimension> dimensions;
    for (auto [name, size] : llvm::zip(axes, choices.mesh))
      if (size > 1 || given.placement.mesh || !llvm::all_of(axes, isUsualMeshAxis))
        dimensions.push_back({name, size});
    options.placement = {dimensions.empty() ? "dp=1" : Mesh(dimensions).str()};
  }
  options.placement.rules = choices.rules;
  options.attention = choices.attention;
  options.remat = choices.remat;
  options.interleave = choices.interleave;
  options.tokenBlock = choices.tokenBlock;
  return options;
}

int64_t Trials::sizeOf(const Shape &mesh, StringRef axis) const {
  size_t index = llvm::find(axes, axis) - axes.begin();
  return index < mesh.size() ? mesh[index] : 1;
}

const Trial &Trials::lower(const Choices &choices, int thread) {
  if (std::scoped_lock lock(mutex); done.contains(choices))
    return done.at(choices);
  Trial trial{choices};
  CompileOptions options = optionsOf(choices);
  options.verifies = options.illustrates = false;
  options.inputs = nullptr;
  try {
    trial.report = mw::lower(source(choices.microBatches, thread), options, *createTarget(options))
                       .compilation.report;
  } catch (const InputError &error) {
    trial.obstacle = error.what();
  }
  return add(std::move(trial));
}

const Trial &Trials::add(Trial trial) {
  Choices key = trial.choices;
  std::scoped_lock lock(mutex);
  return done.try_emplace(key, std::move(trial)).first->second;
}

} // namespace mw
