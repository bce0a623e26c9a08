// Measures a language model's loss on rows of tokens. Only each token's loss leaves the devices.
#pragma once

#include "compiler/Compile.h"
#include "jobs/data/DataLoader.h"
#include "jobs/report/Evaluation.h"
#include "runtime/Instance.h"

namespace mw {

class Evaluator {
public:
  /// `model.batch` rows are taken at a time, of any number. Throws an InputError.
  explicit Evaluator(const ModelOptions &model);

  /// Its first arguments are the data, and the others its weights.
  const Model &model() const { return source; }
  size_t inputCount() const { return inputs.size(); }

  /// `instance` has its weights, and gives what the model does. It takes the data from argument
  /// `firstInput` on. Throws an InputError if there is no target.
  Evaluation run(Instance &instance, size_t firstInput);

private:
  Model source;
  std::vector<TensorSpec> inputs;
  DataLoader rows;
};

/// Throws an InputError or a RunError.
Evaluation evaluate(const ModelOptions &model, const CompileOptions &options);

} // namespace mw
