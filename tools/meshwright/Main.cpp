// The `meshwright` command: calls a job, and prints what it gives.

#include "compiler/Notes.h"
#include "jobs/eval/Evaluate.h"
#include "jobs/merge/Merge.h"
#include "jobs/options/JobOptions.h"
#include "jobs/report/Json.h"
#include "jobs/report/Text.h"
#include "jobs/run/Run.h"
#include "runtime/cuda/Image.h"
#include "support/AtomicFile.h"
#include "support/Error.h"
#include "support/Spelling.h"
#include "tools/cli/Program.h"
#include "tools/meshwright/Commands.h"
#include "tools/meshwright/ProgressLine.h"
#include "tools/meshwright/ReportCommands.h"
#include "tools/meshwright/TextCommands.h"

namespace mw {
namespace {

ExitStatus runCommand(const Request &request) {
  if (isExecutable(request, executableFlags()))
    return reportRun(runExecutable(request));
  CompileOptions options = compileOptions(request);
  return reportRun(run(Model(modelOptions(request)), options, runOptions(request)));
}

ExitStatus checkCommand(const Request &request) {
  ModelCheck check =
      checkModel(modelOptions(request), compileOptions(request), checkOptions(request));
  print(request.has("json") ? toJson(check) : toText(check));
  return check.passed() ? Done : Failed;
}

ExitStatus compileCommand(const Request &request) {
  CompileOptions options = compileOptions(request);
  AtomicFile file(
      Processes::job().outputPath(request.require("output", "-o FILE, for the executable")));
  ImportedProgram program(programOptions(request));
  Compilation compiled = program.completed(build(program.module(), options));
  if (std::optional<std::filesystem::path> folder = request.get("emit-source");
      folder && Processes::job().isFirst())
    cuda::Images::decode(compiled.executable.library).writeTo(*folder);
  bool isModule = options.target == Backend::Xla && !request.get("output")->ends_with(".mwx");
  file.write(isModule ? compiled.executable.library : encodeCompilation(compiled));
  file.commit();
  warn(compiled.report.notes);
  return Done;
}

ExitStatus importCommand(const Request &request) {
  Model model(modelOptions(request));
  warn(getNotes(model.module()));
  if (auto placement = request.read<PlacementOptions>();
      placement.mesh || placement.rules || placement.devices)
    warn(place(model.module(), placement));
  if (std::optional<std::string> path = request.get("output"))
    writeFile(Processes::job().outputPath(*path), model.print());
  else
    print(model.print());
  return Done;
}

ExitStatus trainCommand(const Request &request) {
  TrainOptions options = trainOptions(request);
  ModelOptions model = modelOptions(request);
  ProgressLine progress(options.steps);
  auto note = [&](const std::string &text) {
    progress.end();
    warn({text});
  };
  Trained trained =
      train(model, compileOptions(request), options, {note, [&](const StepRecord &record) {
                                                        if (Processes::job().isFirst())
                                                          progress.show(record);
                                                      }});
  if (!trained.signal)
    return Done;
  note("stopped, and saved step " + std::to_string(trained.steps) + "; --resume goes on from it");
  return static_cast<ExitStatus>(Signalled + trained.signal);
}

ExitStatus evalCommand(const Request &request) {
  auto text = request.read<TextDataOptions>();
  if (request.has("inputs") == request.has("data") || (text.truncates && text.files.empty()))
    throw InputError(
        "eval needs --inputs FILE, with rows of tokens, or else --data FILE, with text");
  ModelOptions model = modelOptions(request);
  CompileOptions options = compileOptions(request);
  Evaluation evaluation = evaluate(
      model.inputs ? model
                   : withText(model, text, options, [](const std::string &note) { warn({note}); }),
      options);
  warn(evaluation.notes);
  print(request.has("json") ? toJson(evaluation) : toText(evaluation));
  if (!std::isfinite(evaluation.all.sum))
    throw RunError("the loss is not finite; try a wider --dtype, or find the op with check");
  return Done;
}

ExitStatus mergeCommand(const Request &request) {
  merge(modelOptions(request), compileOptions(request),
        request.require("output", "-o FOLDER, for the checkpoint"));
  return Done;
}

ExitStatus dispatch(const Request &request) {
  const std::map<std::string, ExitStatus (*)(const Request &)> commands{
      {"run", runCommand},           {"check", checkCommand},     {"explain", explainCommand},
      {"import", importCommand},     {"train", trainCommand},     {"generate", generateCommand},
      {"tokenize", tokenizeCommand}, {"compile", compileCommand}, {"plan", planCommand},
      {"diff", diffCommand},         {"machine", machineCommand}, {"eval", evalCommand},
      {"merge", mergeCommand}};
  return commands.at(request.command)(request);
}

} // namespace
} // namespace mw

int main(int argc, char **argv) {
  using namespace mw;
  Command program{"meshwright", "Compiles a model written for one device to a program for a mesh.",
                  "meshwright check examples/ring_attention.mlir --mesh sp=4"};
  return runProgram([&] { return parseCommandLine(argc, argv, program, commands()); }, dispatch);
}
