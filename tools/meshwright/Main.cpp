// The `meshwright` command: calls a job, and prints what it gives.

#include "driver/report/Json.h"
#include "driver/report/Text.h"
#include "driver/train/Packing.h"
#include "support/AtomicFile.h"
#include "support/Error.h"
#include "support/Spelling.h"
#include "tools/meshwright/Options.h"
#include "tools/meshwright/ProgressLine.h"
#include "tools/meshwright/TextCommands.h"

namespace mw {
namespace {

ExitStatus runCommand(const CommandLine &line) {
  CompileOptions options = compileOptions(line);
  Report report = run(Model(modelOptions(line)), options, runOptions(line));
  warn(report.notes);
  std::cerr << summariseRun(report);
  return Done;
}

ExitStatus checkCommand(const CommandLine &line) {
  ModelCheck check =
      checkModel(modelOptions(line), compileOptions(line), checkOptions(line), line.has("shrink"));
  print(line.has("json") ? toJson(check) : toText(check));
  return check.passed() ? Done : Failed;
}

/// Gives what `job` makes of the program that `--mode` asks for.
template <typename Job>
auto withProgram(const CommandLine &line, Job job) {
  ModelOptions model = modelOptions(line);
  if (modeOf(line) == "train") {
    std::optional<TensorFile> rows(model.inputs);
    return job(TrainingStep(model, rows ? &*rows : nullptr, stepOptions(line)).module());
  }
  for (const char *flag : {"accumulate", "dropout", "beta1", "beta2", "weight-decay", "clip"})
    if (line.has(flag))
      throw InputError(std::string("--") + flag + " is for --mode train");
  return job(Model(model).module());
}

ExitStatus explainCommand(const CommandLine &line) {
  CompileOptions options = compileOptions(line);
  if (line.has("ir")) {
    print(
        withProgram(line, [&](ModuleOp program) { return printDeviceProgram(program, options); }));
    return Done;
  }
  Report report =
      withProgram(line, [&](ModuleOp program) { return plan(program, options).report; });
  print(line.has("json") ? toJson(report) : toText(report));
  requireWithinBudget(report, options);
  return Done;
}

ExitStatus importCommand(const CommandLine &line) {
  Model model(modelOptions(line));
  if (PlacementOptions placement = compileOptions(line).placement;
      placement.mesh || placement.rules || placement.devices)
    warn(place(model.module(), placement));
  if (std::optional<std::string> path = line.get("output")) {
    AtomicFile file(*path);
    file.write(model.print());
    file.commit();
  } else {
    print(model.print());
  }
  return Done;
}

ExitStatus trainCommand(const CommandLine &line) {
  TrainOptions options = trainOptions(line);
  if (line.has("inputs") == line.has("data"))
    throw InputError(
        "train needs --inputs FILE, with rows of tokens, or else --data FILE, with text");
  ModelOptions model = modelOptions(line);
  TensorFile rows =
      model.inputs ? TensorFile(*model.inputs) : packDocuments(*line.get("data"), model);
  ProgressLine progress(options.steps);
  auto note = [&](const std::string &text) {
    progress.end();
    warn({text});
  };
  Trained trained = train(model, rows, compileOptions(line), options,
                          {note, [&](const StepRecord &record) { progress.show(record); }});
  if (!trained.signal)
    return Done;
  note("stopped, and saved step " + std::to_string(trained.steps) + "; --resume goes on from it");
  return static_cast<ExitStatus>(Signalled + trained.signal);
}

ExitStatus dispatch(const CommandLine &line) {
  const std::map<std::string, ExitStatus (*)(const CommandLine &)> commands{
      {"run", runCommand},          {"check", checkCommand}, {"explain", explainCommand},
      {"import", importCommand},    {"train", trainCommand}, {"generate", generateCommand},
      {"tokenize", tokenizeCommand}};
  return commands.at(line.command)(line);
}

ExitStatus fail(ExitStatus status, std::string_view message) {
  std::cerr << "meshwright: error: " << trim(message) << "\n";
  return status;
}

} // namespace
} // namespace mw

int main(int argc, char **argv) {
  using namespace mw;
  try {
    std::optional<CommandLine> line = parseCommandLine(argc, argv);
    return line ? dispatch(*line) : Done;
  } catch (const InputError &error) {
    return fail(BadInput, error.what());
  } catch (const std::bad_alloc &) {
    return fail(Failed, "out of memory");
  } catch (const std::exception &error) {
    return fail(Failed, error.what());
  }
}
