// One optimizer step, as a program around any program that gives a loss.
#pragma once

#include "jobs/model/Model.h"
#include "jobs/train/AdamW.h"
#include "jobs/train/LossSignature.h"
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
/// weights, all their means, all their mean squares, and the model's buffers. Next come the
/// `Scalar`s, the frozen weights, and last the step's rows of each input.
class TrainingStep {
public:
  enum class State : uint8_t { Weight, Mean, MeanSquare };
  /// The rate and the loss scale are f64, and the others i64. Steps and updates count from 0.
  enum class Scalar : uint8_t { Step, Seed, Updates, Rate, LossScale };
  /// The results after the state, all scalars. The last is there only if the model gives its
  /// experts' loads: the largest load in any layer, over that layer's mean.
  enum class Metric : uint8_t { Loss, GradientNorm, Targets, Imbalance };

  static constexpr std::array kStates{State::Weight, State::Mean, State::MeanSquare};
  /// The prefix of a weight's name that gives its state's name. The moments are called as in
  /// PyTorch.
  static std::string prefixOf(State state);
  /// The type of a weight's master copy and of its moments.
  static DType masterType(const TensorSpec &weight) {
    return weight.dtype == DType::F64 ? DType::F64 : DType::F32;
  }

  /// `model.batch` is the rows of a step. The model's inputs may hold any number. Throws an
  /// InputError.
  TrainingStep(const ModelOptions &model, const StepOptions &options);

  ModuleOp module() const { return *program; }
  /// The loss of one micro-batch.
  const Model &model() const { return source; }
  const LossSignature &loss() const { return signature; }

  /// The rows of all micro-batches together.
  int64_t batch() const { return rows; }
  /// The data of these rows.
  std::vector<TensorSpec> batchSpecs() const;
  /// The tokens in these rows, if the data has `input_ids`.
  std::optional<int64_t> tokens() const;
  DType computeType() const { return dtype; }
  bool scalesLoss() const { return usesHalves; }

  /// These two give the number of both the argument and the result.
  size_t numberOf(State state, size_t weight) const {
    return static_cast<size_t>(state) * signature.trained.size() + weight;
  }
  size_t numberOfBuffer(size_t buffer) const {
    return kStates.size() * signature.trained.size() + buffer;
  }
  size_t stateCount() const { return numberOfBuffer(signature.buffers.size()); }

  size_t numberOf(Scalar scalar) const { return stateCount() + static_cast<size_t>(scalar); }
  size_t numberOf(Metric metric) const { return stateCount() + static_cast<size_t>(metric); }
  size_t numberOfFrozen(size_t weight) const { return numberOf(Scalar::LossScale) + 1 + weight; }
  size_t numberOfInput(size_t input) const {
    return numberOfFrozen(signature.frozen.size()) + input;
  }

private:
  Model source;
  LossSignature signature;
  int64_t rows;
  DType dtype;
  bool usesHalves;
  OwningOpRef<ModuleOp> program;
};

} // namespace mw
