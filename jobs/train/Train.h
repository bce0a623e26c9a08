// Trains a model, and keeps a checkpoint of it.
#pragma once

#include "compiler/Compile.h"
#include "jobs/train/StepLog.h"
#include "jobs/train/TrainingStep.h"

namespace mw {

/// The learning rate of each step, as transformers' schedules give it.
struct RateSchedule {
  double peak = 1e-4;
  /// The steps over which it rises from 0.
  int64_t warmup = 0;
  /// If present, it then falls along half a cosine, to reach this after the last step.
  std::optional<double> cosineEnd;

  /// `step` counts from 0.
  double rateAt(int64_t step, int64_t steps) const;
};

struct TrainOptions {
  std::filesystem::path folder;
  std::optional<std::filesystem::path> log, stats;
  /// In all, with those before a resumption.
  int64_t steps = 0;
  int64_t saveEvery = 1000;
  bool resume = false, shuffle = true;
  /// The first one, under f16.
  std::optional<double> lossScale;
  RateSchedule schedule;
  StepOptions step;
};

/// Hears how a run is going.
struct TrainObserver {
  std::function<void(const std::string &)> note;
  std::function<void(const StepRecord &)> stepped;
};

struct Trained {
  /// Those of the checkpoint.
  int64_t steps;
  /// The SIGTERM or SIGINT that ended the run early, or 0.
  int signal;
};

/// `rows` holds `input_ids` as [rows, length], and may hold the model's other inputs. Throws an
/// InputError, or a RunError, as when a step is not finite. The last checkpoint is then whole.
Trained train(const ModelOptions &model, const TensorFile &rows,
              const CompileOptions &compileOptions, const TrainOptions &options,
              const TrainObserver &observer);

} // namespace mw
