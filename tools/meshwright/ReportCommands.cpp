#include "tools/meshwright/ReportCommands.h"

#include "jobs/report/Difference.h"
#include "jobs/report/Json.h"
#include "jobs/report/Text.h"
#include "jobs/report/html/Page.h"
#include "machine/MachineFile.h"
#include "runtime/format/ExecutableFile.h"
#include "runtime/tensors/MappedFile.h"
#include "support/Spelling.h"
#include "tools/cli/Program.h"
#include "tools/options/Options.h"

namespace mw {
namespace {

/// Opens the page at once, so that a bad path is known before any long work.
class Output {
public:
  explicit Output(const CommandLine &line) : line(line) {
    if (std::optional<std::string> path = line.get("html"))
      page.emplace(Processes::job().outputPath(*path));
  }

  template <typename Result>
  void show(const Result &result) {
    print(line.has("json") ? toJson(result) : toText(result));
    if (!page)
      return;
    page->write(toHtml(result, line.model()));
    page->commit();
  }

private:
  const CommandLine &line;
  std::optional<AtomicFile> page;
};

Report readReport(const std::string &path) {
  if (ExecutableFile::isAt(path))
    return readCompilation(path).report;
  MappedFile file(path);
  std::optional<Report> report = parseReport(file.contents());
  if (!report)
    file.refuse("is not a report; `meshwright explain --json` prints one");
  return *report;
}

} // namespace

ExitStatus explainCommand(const CommandLine &line) {
  Output output(line);
  if (isExecutable(line, {processFlags(), {{"--json"}, {"--html"}}})) {
    auto [executable, report] = readCompilation(line.model(), threadsOf(line));
    for (const Executable::Argument &each : executable.arguments)
      report.illustrations.tensors.push_back(
          {each.spec.name, each.spec.dtype, {each.spec.shape, each.sharding}});
    output.show(report);
    return Done;
  }
  CompileOptions options = compileOptions(line);
  ImportedProgram program(programOptions(line));
  if (line.has("ir")) {
    if (line.has("json") || line.has("html"))
      throw InputError("--ir prints no report, so it goes with neither --json nor --html");
    print(printDeviceProgram(program.module(), options));
    return Done;
  }
  Report report = plan(program.module(), options).report;
  output.show(report);
  requireWithinBudget(report, options);
  return Done;
}

ExitStatus planCommand(const CommandLine &line) {
  PlanOptions options = planOptions(line);
  Output output(line);
  Ranking ranking = rankPlans(programOptions(line), compileOptions(line), options);
  output.show(ranking);
  if (ranking.nearest)
    throw RunError(describeShortfall(ranking));
  return Done;
}

ExitStatus diffCommand(const CommandLine &line) {
  CommandLine plain = line;
  if (line.has("fail-above") && line.get("fail-above")->ends_with('%'))
    plain.flags["fail-above"].back().pop_back();
  std::optional<double> percent = plain.number("fail-above");
  Report before = readReport(line.positionals[0]);
  Difference difference(before, readReport(line.positionals[1]));
  print(line.has("json") ? toJson(difference) : toText(difference));
  if (std::vector<std::string> grown = difference.beyond(percent.value_or(HUGE_VAL) / 100);
      !grown.empty())
    throw RunError(join(grown, " and ") + " grew by more than " + *plain.get("fail-above") + "%");
  return Done;
}

ExitStatus machineCommand(const CommandLine &line) {
  print(printMachine(machineNamed(line.positionals[0], line)));
  return Done;
}

} // namespace mw
