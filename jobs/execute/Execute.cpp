#include "jobs/execute/Execute.h"

#include "runtime/Files.h"
#include "runtime/network/Processes.h"
#include "support/Activity.h"
#include "support/Error.h"
#include "support/Quantity.h"

#include "compiler/report/ReportJson.h"

namespace mw {

Execution::Execution(const RunOptions &options) : options(options) {
  for (auto [file, path] :
       {std::pair(&outputs, options.outputs), {&stats, options.stats}, {&trace, options.trace}})
    if (path)
      file->emplace(Processes::job().outputPath(*path));
}

Report Execution::run(const Compilation &compiled, const Arguments &arguments) {
  Activity activity("loading");
  Report report = compiled.report;
  Instance instance(compiled.executable, {.threads = options.threads});
  for (size_t argument = 0; argument < arguments.size(); ++argument)
    loadArgument(instance, arguments, argument);
  for (int64_t left = options.repeat; left-- > 0;) {
    activity.update("execution " + std::to_string(options.repeat - left) + " of " +
                    std::to_string(options.repeat));
    RunRecord record = instance.run(trace && left == 0);
    report.record(compiled.executable, record);
    if (trace)
      trace->write(record.trace);
  }

  activity.update("writing");
  if (stats)
    stats->write(toJson(report));
  if (outputs)
    writeResults(*outputs, compiled.executable, instance);
  for (std::optional<AtomicFile> *file : {&stats, &trace})
    if (*file)
      (*file)->commit();
  return report;
}

Report runExecutable(const std::filesystem::path &path, const ArgumentOptions &arguments,
                     const RunOptions &options) {
  Execution execution(options);
  Compilation compiled = readCompilation(path, options.threads);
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
