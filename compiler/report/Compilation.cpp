#include "compiler/report/Compilation.h"

#include "compiler/report/ReportJson.h"
#include "runtime/Launches.h"
#include "runtime/format/ExecutableFile.h"
#include "support/Error.h"

namespace mw {

constexpr int64_t kMostBytes = int64_t{1} << 60;

/// Makes a report's peak that of a device with so many threads.
static void setThreads(Report &report, const Executable &executable, int threads) {
  int64_t peak = peakBytes(executable, threads);
  report.memory.activations += peak - report.peakBytes;
  report.peakBytes = peak;
}

std::string encodeCompilation(const Compilation &compilation) {
  Report report = compilation.report;
  report.compileSeconds.reset();
  setThreads(report, compilation.executable, 1);
  return encodeExecutable(compilation.executable, toJson(report));
}

Compilation readCompilation(const std::filesystem::path &path, int threads) {
  auto [executable, json] = ExecutableFile::read(path);
  std::optional<Report> report = parseReport(json, path);
  auto isPlausible = [](int64_t bytes) { return bytes >= -kMostBytes && bytes <= kMostBytes; };
  if (!report || !isPlausible(report->peakBytes) || !isPlausible(report->memory.activations))
    throw InputError(path.string() + ": its report is malformed");
  report->mesh = executable.mesh;
  // An executable of an earlier release has no such figure in its report.
  if (report->launches == 0)
    report->launches = countLaunches(executable);
  setThreads(*report, executable, threadsPerDevice(threads, executable.mesh.deviceCount()));
  return {std::move(executable), *std::move(report)};
}

} // namespace mw
