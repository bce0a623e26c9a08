#include "jobs/execute/Execute.h"

#include "compiler/report/ReportJson.h"
#include "runtime/Files.h"
#include "support/Error.h"
#include "support/Quantity.h"
#include "support/StatusLine.h"

#include <sys/stat.h>
#include <unistd.h>

#include <iomanip>
#include <sstream>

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

static std::string spellScalars(const Executable &executable, const Instance &instance) {
  std::ostringstream lines;
  for (size_t index = 0; index < executable.results.size(); ++index) {
    const TensorSpec &spec = executable.results[index].spec;
    if (!spec.shape.empty())
      continue;
    HostTensor value = instance.read(index);
    lines << spec.name << " = ";
    if (isFloat(spec.dtype))
      lines << std::setprecision(spec.dtype == DType::F64 ? 17 : 8) << value.toDoubles().front()
            << "\n";
    else if (spec.fileType() == DType::U64)
      lines << *reinterpret_cast<const uint64_t *>(value.data.get()) << "\n";
    else
      lines << *reinterpret_cast<const int64_t *>(value.as(DType::I64).data.get()) << "\n";
  }
  return lines.str();
}

static bool isStandardOutput(const std::optional<std::filesystem::path> &path) {
  struct stat file{}, output{};
  return path && ::stat(path->c_str(), &file) == 0 && ::fstat(STDOUT_FILENO, &output) == 0 &&
         file.st_dev == output.st_dev && file.st_ino == output.st_ino;
}

Executed Execution::run(const Compilation &compiled, const Arguments &arguments) {
  StatusLine status("loading");
  Report report = compiled.report;
  Instance instance(compiled.executable, {.threads = options.threads});
  loadArguments(instance, arguments);
  for (int64_t left = options.repeat; left-- > 0;) {
    status.update("execution " + std::to_string(options.repeat - left) + " of " +
                  std::to_string(options.repeat));
    RunRecord record = instance.run(trace && left == 0);
    report.record(compiled.executable, record);
    if (trace)
      trace->write(record.trace);
  }

  status.update("writing");
  std::string scalars = spellScalars(compiled.executable, instance);
  if (std::ranges::any_of(std::array{options.outputs, options.stats, options.trace},
                          isStandardOutput))
    scalars.clear();
  if (stats)
    stats->write(toJson(report));
  if (outputs)
    writeResults(*outputs, compiled.executable, instance);
  for (std::optional<AtomicFile> *file : {&stats, &trace})
    if (*file)
      (*file)->commit();
  return {report, scalars};
}

Executed runExecutable(const Request &request) {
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
