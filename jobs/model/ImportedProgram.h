// The program that `--mode` asks for: a model as it is, or a training step around it.
#pragma once

#include "jobs/model/Model.h"
#include "jobs/train/TrainingStep.h"

namespace mw {

struct ProgramOptions {
  ModelOptions model;
  /// Asks for a training step.
  std::optional<StepOptions> step;
};

class ImportedProgram {
public:
  /// Throws an InputError.
  explicit ImportedProgram(const ProgramOptions &options) {
    if (options.step)
      step.emplace(options.model, *options.step);
    else
      model.emplace(options.model);
  }

  ModuleOp module() const { return model ? model->module() : step->module(); }

  /// See `Model::completed`.
  Compilation completed(Compilation compiled) const {
    return model ? model->completed(std::move(compiled)) : compiled;
  }

private:
  std::optional<Model> model;
  std::optional<TrainingStep> step;
};

} // namespace mw
