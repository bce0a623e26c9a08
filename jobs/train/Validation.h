// Evaluates the weights that a training step holds on its devices, without copying them.
#pragma once

#include "jobs/eval/Evaluate.h"
#include "jobs/train/TrainingStep.h"

namespace mw {

class Validation {
public:
  /// `model` is the step's, with the rows to evaluate on. Throws an InputError.
  Validation(const TrainingStep &step, ModelOptions model);

  /// Compiles a program whose first arguments are sharded as those of `trainer`, the step's
  /// executable.
  void compile(const Executable &trainer, const CompileOptions &options);
  /// `lender` runs that executable, and outlives this object or the next call of `detach`.
  void attach(const Instance &lender, int threads);
  void detach() { instance.reset(); }

  Evaluation run() { return evaluator.run(*instance, step.numberOfInput(0)); }

private:
  const TrainingStep &step;
  Evaluator evaluator;
  Executable executable;
  std::optional<Instance> instance;
};

} // namespace mw
