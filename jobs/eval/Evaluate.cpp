#include "jobs/eval/Evaluate.h"

#include "ir/Program.h"
#include "runtime/Files.h"
#include "support/Error.h"
#include "support/StatusLine.h"

namespace mw {

static ModelOptions forTokenLosses(ModelOptions model) {
  model.requireExists();
  if (!model.isResizable())
    throw InputError(
        "evaluation is for Hugging Face models; `meshwright run` prints the loss that " +
        model.model + " gives");
  model.lossOnly = true;
  model.training = {.byToken = true};
  return model;
}

static std::vector<TensorSpec> dataSpecsOf(const Model &model) {
  std::vector<TensorSpec> specs = getArgumentSpecs(getEntry(model.module()));
  std::erase_if(specs, std::mem_fn(&TensorSpec::isWeight));
  return specs;
}

Evaluator::Evaluator(const ModelOptions &model)
    : source(forTokenLosses(model)), inputs(dataSpecsOf(source)),
      rows(source, inputs, std::nullopt) {}

/// The last batch is filled up with the first rows, which do not count again.
Evaluation Evaluator::run(Instance &instance, size_t firstInput) {
  int64_t batch = inputs.front().shape[0], length = inputs.front().shape[1];
  Evaluation evaluation;
  StatusLine status("evaluating");
  for (int64_t first = 0; first < rows.rowCount(); first += batch) {
    status.update(llvm::formatv("evaluating row {0} of {1}", first + 1, rows.rowCount()));
    std::vector<double> positions;
    for (auto [index, tensor] : llvm::enumerate(rows.batchAt(first))) {
      instance.load(firstInput + index, tensor);
      if (inputs[index].name == "position_ids")
        positions = tensor.toDoubles();
    }
    instance.run();
    std::vector<double> losses = instance.read(0).toDoubles(),
                        isTarget = instance.read(1).toDoubles();
    for (int64_t place = 0; place < std::min(batch, rows.rowCount() - first) * length; ++place)
      if (isTarget[place] != 0)
        evaluation.add(1 + (positions.empty() ? place % length : std::llround(positions[place])),
                       losses[place]);
  }
  if (evaluation.all.targets == 0)
    throw InputError(source.givenInputs()->path().string() + ": has no token to predict");
  return evaluation;
}

Evaluation evaluate(const ModelOptions &model, const CompileOptions &options) {
  Evaluator evaluator(model);
  std::vector<TensorSpec> specs = getArgumentSpecs(getEntry(evaluator.model().module()));
  Arguments weights = bindArguments({specs.begin() + evaluator.inputCount(), specs.end()},
                                    evaluator.model().argumentOptions(), nullptr, {});
  Compilation compiled = compile(evaluator.model().module(), options);
  Instance instance(compiled.executable, {.threads = options.threads});
  loadArguments(instance, weights, evaluator.inputCount());
  Evaluation evaluation = evaluator.run(instance, 0);
  evaluation.notes = compiled.report.notes;
  return evaluation;
}

} // namespace mw
