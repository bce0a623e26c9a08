// One optimizer step, as a program around an imported model.
#pragma once

#include "jobs/model/Model.h"
#include "jobs/train/AdamW.h"
#include "support/Request.h"

namespace mw {

struct StepOptions {
  /// Into how many micro-batches a step's rows are split.
  int64_t accumulate = 1;
  double dropout = 0;
  AdamWOptions optimizer;

  void declare(auto option) {
    option(accumulate, Flag{"accumulate", "K", "Split a training step's rows into K micro-batches"},
           &Setting::count);
    option(dropout, Flag{"dropout", "P", "The probability of dropout (default 0)"},
           &Setting::fraction);
    optimizer.declare(option);
  }
};

/// The program's first arguments are its state, which its first results update in place: all master
/// weights, then all their means, and then all their mean squares. Next come the `Scalar`s, and
/// last the step's rows of each input.
class TrainingStep {
public:
  enum class State : uint8_t { Weight, Mean, MeanSquare };
  /// The rate and the loss scale are f64, and the others i64. Steps and updates count from 0.
  enum class Scalar : uint8_t { Step, Seed, Updates, Rate, LossScale };
  /// The results after the state, all scalars.
  enum class Metric : uint8_t { Loss, GradientNorm, Targets };

  static constexpr std::array kStates{State::Weight, State::Mean, State::MeanSquare};
  /// The prefix of a weight's name that gives its state's name. The moments are called as in
  /// PyTorch.
  static std::string prefixOf(State state);

  /// `model.batch` is the rows of a step. `rows` may be null, or hold any number; it replaces
  /// `model.inputs`. Throws an InputError.
  TrainingStep(const ModelOptions &model, const TensorFile *rows, const StepOptions &options);

  ModuleOp module() const { return *program; }
  const std::filesystem::path &folder() const { return source; }

  /// As the model takes them: in the compute type.
  ArrayRef<TensorSpec> weights() const { return weightSpecs; }
  /// Each is [batch, length].
  ArrayRef<TensorSpec> inputs() const { return inputSpecs; }
  DType computeType() const { return weightSpecs.front().dtype; }
  DType masterType() const { return computeType() == DType::F64 ? DType::F64 : DType::F32; }
  bool scalesLoss() const { return computeType() == DType::F16; }

  /// Of both the argument and the result.
  size_t numberOf(State state, size_t weight) const {
    return static_cast<size_t>(state) * weightSpecs.size() + weight;
  }
  size_t numberOf(Scalar scalar) const { return stateCount() + static_cast<size_t>(scalar); }
  size_t numberOf(Metric metric) const { return stateCount() + static_cast<size_t>(metric); }
  size_t numberOfInput(size_t input) const { return numberOf(Scalar::LossScale) + 1 + input; }
  size_t stateCount() const { return kStates.size() * weightSpecs.size(); }

private:
  std::unique_ptr<MLIRContext> context;
  std::filesystem::path source;
  std::vector<TensorSpec> weightSpecs, inputSpecs;
  OwningOpRef<ModuleOp> program;
};

} // namespace mw
