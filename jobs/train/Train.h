// Trains a model, and keeps a checkpoint of it.
#pragma once

#include "compiler/Compile.h"
#include "jobs/data/TextData.h"
#include "jobs/train/StepLog.h"
#include "jobs/train/TrainingStep.h"
#include "support/Request.h"

namespace mw {

/// The learning rate of each step, as transformers' schedules give it.
struct RateSchedule {
  double peak = 1e-4;
  int64_t warmup = 0;
  /// Whether it then falls along half a cosine, to reach `minimum` after the last step.
  bool isCosine = false;
  double minimum = 0;

  void declare(auto option) {
    option(peak, Flag{"lr", "X", "The learning rate (default 1e-4)"}, &Setting::number);
    option(warmup, Flag{"warmup", "N", "Steps over which it rises from 0"},
           &Setting::countFromZero);
    option(isCosine, Flag{"schedule", "NAME", "What it does then: constant or cosine"},
           [](const Setting &name) { return name.choice({"constant", "cosine"}) == 1; });
    option(minimum, Flag{"min-lr", "X", "Where the cosine ends (default 0)"}, &Setting::number);
  }

  /// `step` counts from 0.
  double rateAt(int64_t step, int64_t steps) const;
};

struct TrainOptions {
  std::filesystem::path folder;
  std::optional<std::filesystem::path> log, stats;
  int64_t steps = 0;
  int64_t saveEvery = 1000;
  bool resume = false, shuffle = true;
  std::optional<double> lossScale;
  TextDataOptions text;
  std::vector<std::string> evalFiles;
  int64_t evalEvery = 100;
  RateSchedule schedule;
  StepOptions step;

  void declare(auto option) {
    text.declare(option);
    option(folder, Flag{"output", "FOLDER", "Where to keep the checkpoint", "o"}, &Setting::text);
    option(steps, Flag{"steps", "N", "Optimizer steps in all, those before a resumption included"},
           &Setting::countFromZero);
    option(resume, Flag{"resume", nullptr, "Go on from the folder's checkpoint, on any mesh"},
           &Setting::isOn);
    option(saveEvery, Flag{"save-every", "N", "Steps between checkpoints (default 1000)"},
           &Setting::count);
    option(log, Flag{"log", "FILE", "Where to write a line of JSON for each step"}, &Setting::text);
    option(stats, Flag{"stats", "FILE", "Where to write what the run really did, as JSON"},
           &Setting::text);
    option(shuffle, Flag{"no-shuffle", nullptr, "Take the rows in the file's order"},
           &Setting::isOff);
    option(evalFiles,
           Flag{"eval-data", "FILE",
                "As --data, or rows of tokens: what to log a validation loss on. May be repeated"},
           &Setting::texts);
    option(evalEvery, Flag{"eval-every", "N", "Steps between validations (default 100)"},
           &Setting::count);
    schedule.declare(option);
    option(lossScale, Flag{"loss-scale", "X", "The first loss scale, under f16 (default 65536)"},
           &Setting::positiveNumber);
    step.declare(option);
  }
};

/// Receives the progress of a run.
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

/// Unless there is text, the model's inputs hold any number of rows of each argument that is data.
/// Throws an InputError, or a RunError, as when a step is not finite. The last checkpoint is then
/// intact.
Trained train(const ModelOptions &model, const CompileOptions &compileOptions,
              const TrainOptions &options, const TrainObserver &observer);

} // namespace mw
