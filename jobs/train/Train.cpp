#include "jobs/train/Train.h"

#include "jobs/data/DataLoader.h"
#include "jobs/report/Json.h"
#include "jobs/train/Companions.h"
#include "jobs/train/NonFinite.h"
#include "jobs/train/Progress.h"
#include "jobs/train/StoredState.h"
#include "jobs/train/Validation.h"
#include "support/Error.h"
#include "support/StopSignals.h"

#include <charconv>
#include <numbers>

namespace mw {

double RateSchedule::rateAt(int64_t step, int64_t steps) const {
  if (step < warmup)
    return peak * static_cast<double>(step) / static_cast<double>(warmup);
  if (!isCosine)
    return peak;
  double part = static_cast<double>(step - warmup) / static_cast<double>(steps - warmup);
  return std::lerp(minimum, peak, (1 + std::cos(std::numbers::pi * part)) / 2);
}

namespace {

using Metric = TrainingStep::Metric;
using Scalar = TrainingStep::Scalar;

/// The loss scale is halved at each step that overflows, and doubled after this many that do not.
constexpr int64_t kStepsToGrow = 2000;
constexpr double kFirstLossScale = 65536, kLeastLossScale = 1, kMostLossScale = 0x1p64;

class Trainer {
public:
  Trainer(const ModelOptions &model, const CompileOptions &compileOptions,
          const TrainOptions &options, const TrainObserver &observer)
      : compileOptions(compileOptions), options(options), observer(observer), seed(model.seed),
        step(model, options.step),
        rows(step.model(), step.batchSpecs(), options.shuffle ? std::optional(seed) : std::nullopt),
        validation(findValidation(model)),
        folder(options.folder, companionsOfCheckpoint(step), model.hasAdapter(), options.resume),
        progress(findProgress()), state(step, folder) {}
  ~Trainer() {
    if (validation)
      validation->detach();
  }

  Trained run();

private:
  std::map<std::string, std::string> describeSettings() const;
  Progress findProgress() const;
  std::unique_ptr<Validation> findValidation(ModelOptions model) const;
  void requireResumable(const Progress &saved, const Progress &now) const;

  void feed(Instance &target);
  StepRecord takeStep();
  void advance(const StepRecord &record);
  [[noreturn]] void stopAt(const StepRecord &record);
  void save() { state.save(*instance, folder, progress.steps, progress.print()); }

  const CompileOptions &compileOptions;
  const TrainOptions &options;
  const TrainObserver &observer;
  uint64_t seed;

  TrainingStep step;
  DataLoader rows;
  /// Null without rows to evaluate on.
  std::unique_ptr<Validation> validation;
  CheckpointFolder folder;
  Progress progress;
  StoredState state;
  Compilation compiled;
  std::optional<Instance> instance;
};

std::string spellNumber(std::optional<double> number) {
  std::array<char, 32> text{};
  return number ? std::string(text.data(), std::to_chars(text.begin(), text.end(), *number).ptr)
                : "not given";
}

} // namespace

//===------------------------------------------------------------------------------------------===//
// Resuming
//===------------------------------------------------------------------------------------------===//

std::map<std::string, std::string> Trainer::describeSettings() const {
  const AdamWOptions &optimizer = options.step.optimizer;
  const RateSchedule &schedule = options.schedule;
  std::optional<NarrowFormat> quantize = step.model().modelOptions().quantize;
  return {
      {"--seed", std::to_string(seed)},
      {"--no-shuffle", options.shuffle ? "not given" : "given"},
      {"--batch", std::to_string(step.batch())},
      {"--dtype", std::string(toString(step.computeType()))},
      {"--quantize", quantize ? (quantize == NarrowFormat::Int8 ? "int8" : "int4") : "not given"},
      {"--dropout", spellNumber(options.step.dropout)},
      {"--lr", spellNumber(schedule.peak)},
      {"--warmup", std::to_string(schedule.warmup)},
      {"--schedule", schedule.isCosine ? llvm::formatv("cosine to {0} at step {1}",
                                                       spellNumber(schedule.minimum), options.steps)
                                             .str()
                                       : "constant"},
      {"--beta1", spellNumber(optimizer.beta1)},
      {"--beta2", spellNumber(optimizer.beta2)},
      {"--weight-decay", spellNumber(optimizer.weightDecay)},
      {"--clip", spellNumber(optimizer.clip)},
      {"the number of trained tensors", std::to_string(step.loss().trained.size())}};
}

/// The saved position is valid only for the same data in the same order. Any other change gets a
/// note.
void Trainer::requireResumable(const Progress &saved, const Progress &now) const {
  auto refuse = [&](const std::string &reason) {
    throw InputError(folder.path().string() + ": cannot be resumed: " + reason);
  };
  if (saved.steps != folder.savedStep())
    refuse("its record is not of the step that its weights are of");
  if (saved.steps > options.steps)
    refuse(llvm::formatv("it has taken {0} steps, and --steps {1} counts those too", saved.steps,
                         options.steps));
  if (saved.data != now.data)
    refuse("it read " + saved.data + ", but --inputs holds " + now.data +
           "; to go on with other data, start a run from this folder's weights, with a new -o");
  for (const auto &[flag, before] : saved.settings) {
    auto after = now.settings.find(flag);
    if (after == now.settings.end() || after->second == before)
      continue;
    std::string change = flag + " was " + before + ", and is now " + after->second;
    if (flag == "--seed" || flag == "--no-shuffle")
      refuse(change);
    observer.note(change);
  }
}

Progress Trainer::findProgress() const {
  Progress fresh{.lossScale = options.lossScale.value_or(kFirstLossScale),
                 .data = rows.fingerprint(),
                 .settings = describeSettings()};
  if (!folder.savedStep()) {
    if (options.resume)
      observer.note("the run in " + folder.path().string() + " saved nothing, so it starts again");
    return fresh;
  }
  Progress saved = Progress::read(folder.recordFile(*folder.savedStep()));
  requireResumable(saved, fresh);
  observer.note("resuming after step " + std::to_string(saved.steps));
  saved.settings = fresh.settings;
  return saved;
}

//===------------------------------------------------------------------------------------------===//
// Steps
//===------------------------------------------------------------------------------------------===//

std::unique_ptr<Validation> Trainer::findValidation(ModelOptions model) const {
  const std::vector<std::string> &files = options.evalFiles;
  if (files.empty())
    return nullptr;
  if (files.size() == 1 && (files[0].ends_with(".safetensors") || files[0].ends_with(".npz"))) {
    model.inputs = files[0];
    model.corpus = nullptr;
    model.length.reset();
    return std::make_unique<Validation>(step, model);
  }
  model.length = step.batchSpecs().front().shape.back();
  return std::make_unique<Validation>(
      step, withText(model, {files, options.text.truncates}, compileOptions, observer.note));
}

/// Loads the next step's scalars and batch into an instance.
void Trainer::feed(Instance &target) {
  auto set = [&](Scalar scalar, auto value) {
    DType dtype = std::is_integral_v<decltype(value)> ? DType::I64 : DType::F64;
    HostTensor tensor = HostTensor::allocate(dtype, {});
    std::memcpy(tensor.data.get(), &value, sizeof(value));
    target.load(step.numberOf(scalar), tensor);
  };
  set(Scalar::Step, progress.steps);
  set(Scalar::Seed, seed);
  set(Scalar::Updates, progress.updates);
  set(Scalar::Rate, options.schedule.rateAt(progress.steps, options.steps));
  set(Scalar::LossScale, progress.lossScale);
  for (auto [input, tensor] : llvm::enumerate(rows.batchAt(progress.rowsRead)))
    target.load(step.numberOfInput(input), tensor);
}

StepRecord Trainer::takeStep() {
  feed(*instance);
  RunRecord run = instance->run();
  compiled.report.record(compiled.executable, run);
  auto read = [&](Metric metric) { return instance->read(step.numberOf(metric)).toDoubles()[0]; };
  return {.step = progress.steps + 1,
          .loss = read(Metric::Loss),
          .gradientNorm = read(Metric::GradientNorm),
          .rate = options.schedule.rateAt(progress.steps, options.steps),
          .rows = step.batch(),
          .tokens = step.tokens(),
          .targets = step.loss().targets
                         ? std::optional<int64_t>(std::llround(read(Metric::Targets)))
                         : std::nullopt,
          .seconds = run.seconds,
          .peakBytes = run.peakBytes,
          .lossScale = step.scalesLoss() ? std::optional(progress.lossScale) : std::nullopt,
          .expertImbalance =
              step.loss().expertLoads ? std::optional(read(Metric::Imbalance)) : std::nullopt};
}

void Trainer::advance(const StepRecord &record) {
  ++progress.steps;
  progress.updates += record.isFinite();
  progress.rowsRead += step.batch();
  if (record.lossScale && (!record.isFinite() || ++progress.stepsAtLossScale >= kStepsToGrow)) {
    progress.lossScale =
        std::min(progress.lossScale * (record.isFinite() ? 2 : 0.5), kMostLossScale);
    progress.stepsAtLossScale = 0;
  }
}

/// The step has left the state as it was, so it can be taken again.
void Trainer::stopAt(const StepRecord &record) {
  std::map<size_t, HostTensor> current;
  for (size_t weight = 0; weight < step.loss().trained.size(); ++weight)
    current[weight] = instance->read(weight);
  for (size_t number = step.numberOfBuffer(0); number < step.stateCount(); ++number)
    current[number] = instance->read(number);
  validation.reset();
  instance.reset();

  std::string cause;
  try {
    cause = findNonFinite(step, compileOptions, [&](Instance &probe) {
      for (auto &[number, tensor] : current)
        probe.load(number, std::exchange(tensor, {}));
      state.loadFrozen(probe);
      feed(probe);
    });
  } catch (const RunError &error) {
    cause = std::string("the search for the op that made it so failed: ") + error.what();
  }
  throw RunError(llvm::formatv("step {0} is not finite{1} (loss {2}, gradient norm {3}): {4}\n{5}",
                               record.step, record.lossScale ? " even without loss scaling" : "",
                               spellNumber(record.loss), spellNumber(record.gradientNorm), cause,
                               folder.savedStep() ? "the checkpoint is still that of step " +
                                                        std::to_string(*folder.savedStep())
                                                  : "nothing was saved"));
}

Trained Trainer::run() {
  if (options.lossScale && !step.scalesLoss())
    throw InputError("--loss-scale is for --dtype f16; no other type needs one");
  std::optional<AtomicFile> stats;
  const Processes &job = Processes::job();
  if (options.stats)
    stats.emplace(job.outputPath(*options.stats));
  compiled = compile(step.module(), compileOptions);
  llvm::for_each(compiled.report.notes, observer.note);
  if (validation)
    validation->compile(compiled.executable, compileOptions);
  std::optional<StepLog> log;
  if (options.log)
    log.emplace(job.outputPath(*options.log), progress.steps);
  instance.emplace(compiled.executable, InstanceOptions{.threads = compileOptions.threads});
  state.load(*instance);
  if (validation)
    validation->attach(*instance, compileOptions.threads);

  StopSignals signals;
  int signal = 0;
  while (progress.steps < options.steps) {
    // A signal reaches the processes at different moments, but they stop after the same step.
    signal = static_cast<int>(job.maximum(signals.take(), "agreeing to go on"));
    // The terminal has gone. Whatever closed it may end the run next, so it saves first.
    if (signal == SIGHUP && folder.savedStep() != progress.steps)
      save();
    signal = signal == SIGHUP ? 0 : signal;
    if (signal != 0)
      break;
    StepRecord record = takeStep();
    if (!record.isFinite() && record.lossScale.value_or(0) <= kLeastLossScale)
      stopAt(record);
    advance(record);
    if (validation && (progress.steps % options.evalEvery == 0 || progress.steps == options.steps))
      record.evalLoss = validation->run().all.loss();
    if (log)
      log->write(record);
    observer.stepped(record);
    if (progress.steps % options.saveEvery == 0)
      save();
  }
  if (folder.savedStep() != progress.steps)
    save();
  if (stats) {
    stats->write(toJson(compiled.report));
    stats->commit();
  }
  return {progress.steps, signal};
}

Trained train(const ModelOptions &model, const CompileOptions &compileOptions,
              const TrainOptions &options, const TrainObserver &observer) {
  bool hasText = !options.text.files.empty();
  if (hasText == (model.inputs || model.tensors))
    throw InputError(
        "train needs --inputs FILE, with rows of data, or else --data FILE, with text");
  return Trainer(hasText ? withText(model, options.text, compileOptions, observer.note) : model,
                 compileOptions, options, observer)
      .run();
}

} // namespace mw
