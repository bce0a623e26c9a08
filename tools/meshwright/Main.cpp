// The `meshwright` command: calls a job, and prints what it gives.

#include "compiler/Notes.h"
#include "jobs/report/Json.h"
#include "jobs/report/Text.h"
#include "jobs/train/Packing.h"
#include "runtime/cuda/Image.h"
#include "support/AtomicFile.h"
#include "support/Error.h"
#include "support/Spelling.h"
#include "tools/cli/Program.h"
#include "tools/meshwright/ProgressLine.h"
#include "tools/meshwright/ReportCommands.h"
#include "tools/meshwright/TextCommands.h"
#include "tools/options/Commands.h"
#include "tools/options/Options.h"

namespace mw {
namespace {

ExitStatus runCommand(const CommandLine &line) {
  if (isExecutable(line, {argumentFlags(), runFlags(), processFlags()}))
    return reportRun(runExecutable(line.model(), argumentOptions(line), runOptions(line)));
  CompileOptions options = compileOptions(line);
  return reportRun(run(Model(modelOptions(line)), options, runOptions(line)));
}

ExitStatus checkCommand(const CommandLine &line) {
  ModelCheck check =
      checkModel(modelOptions(line), compileOptions(line), checkOptions(line), line.has("shrink"));
  print(line.has("json") ? toJson(check) : toText(check));
  return check.passed() ? Done : Failed;
}

ExitStatus compileCommand(const CommandLine &line) {
  CompileOptions options = compileOptions(line);
  AtomicFile file(
      Processes::job().outputPath(line.require("output", "-o FILE, for the executable")));
  ImportedProgram program(programOptions(line));
  Compilation compiled = program.completed(build(program.module(), options));
  if (std::optional<std::filesystem::path> folder = line.get("emit-source");
      folder && Processes::job().isFirst())
    cuda::Image::decode(compiled.executable.library).writeTo(*folder);
  file.write(encodeCompilation(compiled));
  file.commit();
  warn(compiled.report.notes);
  return Done;
}

ExitStatus importCommand(const CommandLine &line) {
  Model model(modelOptions(line));
  warn(getNotes(model.module()));
  if (PlacementOptions placement = compileOptions(line).placement;
      placement.mesh || placement.rules || placement.devices)
    warn(place(model.module(), placement));
  if (std::optional<std::string> path = line.get("output")) {
    AtomicFile file(Processes::job().outputPath(*path));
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
  Trained trained =
      train(model, rows, compileOptions(line), options, {note, [&](const StepRecord &record) {
                                                           if (Processes::job().isFirst())
                                                             progress.show(record);
                                                         }});
  if (!trained.signal)
    return Done;
  note("stopped, and saved step " + std::to_string(trained.steps) + "; --resume goes on from it");
  return static_cast<ExitStatus>(Signalled + trained.signal);
}

ExitStatus dispatch(const CommandLine &line) {
  const std::map<std::string, ExitStatus (*)(const CommandLine &)> commands{
      {"run", runCommand},           {"check", checkCommand},     {"explain", explainCommand},
      {"import", importCommand},     {"train", trainCommand},     {"generate", generateCommand},
      {"tokenize", tokenizeCommand}, {"compile", compileCommand}, {"plan", planCommand},
      {"diff", diffCommand},         {"machine", machineCommand}};
  return commands.at(line.command)(line);
}

} // namespace
} // namespace mw

int main(int argc, char **argv) {
  using namespace mw;
  Command program{"meshwright", "Compiles a model written for one device to a program for a mesh.",
                  "meshwright check examples/ring_attention.mlir --mesh sp=4"};
  return runProgram([&] { return parseCommandLine(argc, argv, program, commands()); }, dispatch);
}
