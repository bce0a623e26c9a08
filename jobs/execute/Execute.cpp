#include "jobs/execute/Execute.h"

#include "runtime/Files.h"
#include "support/Error.h"
#include "support/Quantity.h"
#include "support/StatusLine.h"

#include "compiler/report/ReportJson.h"

namespace mw {

int ProcessOptions::readThreads(const Setting &setting) {
  constexpr int64_t kMaxThreads = 4096;
  if (setting.count() > kMaxThreads)
    throw InputError("--threads can be at most " + std::to_string(kMaxThreads));
  return static_cast<int>(setting.count());
}

int threadsOf(const Request &request) { return request.read<ProcessOptions>().threads; }

RunOptions runOptions(const Request &request) {
  return request.read(RunOptions{.threads = threadsOf(request)});
}

Execution::Execution(const RunOptions &options) : options(options) {
  for (auto [file, path] :
       {std::pair(&outputs, options.outputs), {&stats, options.stats}, {&trace, options.trace}})
    if (path)
      file->emplace(Processes::job().outputPath(*path));
}

Report Execution::run(const Compilation &compiled, const Arguments &arguments) {
  StatusLine status("loading");
  Report report = compiled.report;
  Instance instance(compiled.executable, {.threads = options.threads});
  for (size_t argument = 0; argument < arguments.size(); ++argument)
    loadArgument(instance, arguments, argument);
  for (int64_t left = options.repeat; left-- > 0;) {
    status.update("execution " + std::to_string(options.repeat - left) + " of " +
                  std::to_string(options.repeat));
    RunRecord record = instance.run(trace && left == 0);
    report.record(compiled.executable, record);
    if (trace)
      trace->write(record.trace);
  }

  status.update("writing");
  if (stats)
    stats->write(toJson(report));
  if (outputs)
    writeResults(*outputs, compiled.executable, instance);
  for (std::optional<AtomicFile> *file : {&stats, &trace})
    if (*file)
      (*file)->commit();
  return report;
}

Report runExecutable(const Request &request) {
  auto arguments = request.read<ArgumentOptions>();
  RunOptions options = runOptions(request);
  Execution execution(options);
  Compilation compiled = readCompilation(request.model(), options.threads);
  compiled.report.compileSeconds = 0;
  requireRunnable(compiled.executable.platform);
  if (int64_t free = freeBytesPerDevice(compiled.executable); compiled.report.peakBytes > free)
    throw RunError("the program needs " + formatBytes(compiled.report.peakBytes) +
                   " on each device, but only " + formatBytes(free) +
                   " are free for each; compile it with --memory, or use more hosts");
  std::optional<TensorFile> inputs(arguments.inputs);
  return execution.run(compiled, bindArguments(compiled.executable.givenArguments(), arguments,
                                               inputs ? &*inputs : nullptr,
                                               compiled.executable.absorbedInputs));
}

} // namespace mw
