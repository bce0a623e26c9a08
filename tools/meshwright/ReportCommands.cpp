#include "tools/meshwright/ReportCommands.h"

#include "jobs/options/JobOptions.h"
#include "jobs/report/Difference.h"
#include "jobs/report/Json.h"
#include "jobs/report/Text.h"
#include "jobs/report/html/Page.h"
#include "machine/MachineFile.h"
#include "runtime/format/ExecutableFile.h"
#include "runtime/tensors/MappedFile.h"
#include "support/Spelling.h"
#include "tools/cli/Program.h"

namespace mw {
namespace {

/// Opens the page at once, so that a bad path is known before any long work.
class ReportOutput {
public:
  explicit ReportOutput(const Request &request) : request(request) {
    if (std::optional<std::string> path = request.get("html"))
      page.emplace(Processes::job().outputPath(*path));
  }

  template <typename Result>
  void show(const Result &result) {
    print(request.has("json") ? toJson(result) : toText(result));
    if (!page)
      return;
    page->write(toHtml(result, request.model()));
    page->commit();
  }

private:
  const Request &request;
  std::optional<AtomicFile> page;
};

CompileOptions optionsForReport(const Request &request) {
  CompileOptions options = compileOptions(request);
  options.illustrates = request.has("html");
  return options;
}

Report readReport(const std::string &path) {
  if (ExecutableFile::isAt(path))
    return readCompilation(path).report;
  MappedFile file(path);
  std::optional<Report> report = parseReport(file.contents(), path);
  if (!report)
    file.refuse("is not a report; `meshwright explain --json` prints one");
  return *report;
}

} // namespace

ExitStatus explainCommand(const Request &request) {
  ReportOutput output(request);
  if (isExecutable(request, flagsOf<ProcessOptions>() + Flags{{"json"}, {"html"}})) {
    auto [executable, report] = readCompilation(request.model(), threadsOf(request));
    for (const Executable::Argument &each : executable.arguments)
      report.illustrations.tensors.push_back(
          {each.spec.name, each.spec.dtype, {each.spec.shape, each.sharding}});
    output.show(report);
    return Done;
  }
  CompileOptions options = optionsForReport(request);
  ImportedProgram program(programOptions(request));
  if (request.has("ir")) {
    if (request.has("json") || request.has("html"))
      throw InputError("--ir prints no report, so it goes with neither --json nor --html");
    print(printDeviceProgram(program.module(), options));
    return Done;
  }
  std::optional<TensorFile> inputs = programOptions(request).model.openInputs();
  options.inputs = inputs ? &*inputs : nullptr;
  Report report = plan(program.module(), options).report;
  output.show(report);
  requireWithinBudget(report, options);
  return Done;
}

ExitStatus planCommand(const Request &request) {
  PlanOptions options = planOptions(request);
  ReportOutput output(request);
  Ranking ranking = rankPlans(programOptions(request), optionsForReport(request), options);
  output.show(ranking);
  if (ranking.nearest)
    throw RunError(describeShortfall(ranking));
  return Done;
}

ExitStatus diffCommand(const Request &request) {
  std::string limit = request.get("fail-above").value_or("");
  if (limit.ends_with('%'))
    limit.pop_back();
  double percent = request.has("fail-above") ? Setting{"--fail-above", {limit}}.number() : HUGE_VAL;

  Report before = readReport(request.operands[0]);
  Difference difference(before, readReport(request.operands[1]));
  print(request.has("json") ? toJson(difference) : toText(difference));
  if (std::vector<std::string> grown = difference.beyond(percent / 100); !grown.empty())
    throw RunError(join(grown, " and ") + " grew by more than " + limit + "%");
  return Done;
}

ExitStatus machineCommand(const Request &request) {
  print(printMachine(machineNamed(request.operands[0], threadsOf(request), cacheOptions(request))));
  return Done;
}

} // namespace mw
