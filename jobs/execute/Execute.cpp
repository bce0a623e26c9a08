#include "jobs/execute/Execute.h"

#include "frontends/onnx/file/Graph.h"
#include "jobs/report/Json.h"
#include "runtime/Files.h"
#include "runtime/format/ExecutableFile.h"
#include "runtime/network/Processes.h"
#include "support/Activity.h"
#include "support/Error.h"
#include "support/Quantity.h"

#include <algorithm>

namespace mw {

/// Makes a report's peak that of a device with so many threads.
static void setThreads(Report &report, const Executable &executable, int threads) {
  int64_t peak = peakBytes(executable, threads);
  report.memory.activations += peak - report.peakBytes;
  report.peakBytes = peak;
}

/// What depends on the machine that compiled it is left out.
std::string encodeCompilation(const Compilation &compilation) {
  Report report = compilation.report;
  report.compileSeconds.reset();
  setThreads(report, compilation.executable, 1);
  return encodeExecutable(compilation.executable, toJson(report));
}

Compilation readCompilation(const std::filesystem::path &path, int threads) {
  auto [executable, json] = ExecutableFile::read(path);
  std::optional<Report> report = parseReport(json);
  if (!report)
    throw InputError(path.string() + ": its report is malformed");
  report->mesh = executable.mesh;
  setThreads(*report, executable, threadsPerDevice(threads, executable.mesh.deviceCount()));
  return {std::move(executable), *std::move(report)};
}

Arguments bindArguments(const std::vector<TensorSpec> &specs, const ArgumentOptions &options,
                        const TensorFile *inputs, const std::vector<std::string> &absorbedInputs) {
  std::optional<Checkpoint> checkpoint;
  if (const auto &path = options.weights) {
    if (std::ranges::none_of(specs, &TensorSpec::isWeight))
      throw InputError("--weights: no argument of the program is marked mw.weight");
    if (!options.randomWeights)
      checkpoint = path->extension() == ".onnx"
                       ? Checkpoint(*path, onnx::readModelFile(*path).graph.initializers)
                       : Checkpoint(*path);
  }
  return {specs,
          {inputs, checkpoint ? &*checkpoint : nullptr, options.seed, options.randomWeights,
           absorbedInputs}};
}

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
