#include "driver/jobs/Run.h"

#include "driver/report/Json.h"
#include "runtime/Files.h"

namespace mw {

Report run(const Model &model, const CompileOptions &compileOptions, const RunOptions &options) {
  std::optional<AtomicFile> outputs, stats;
  if (options.outputs)
    outputs.emplace(*options.outputs);
  if (options.stats)
    stats.emplace(*options.stats);
  Arguments arguments = model.bindArguments();

  auto [executable, report] = compile(model.module(), compileOptions);
  Instance instance(executable, {.threads = compileOptions.threads});
  for (size_t argument = 0; argument < arguments.size(); ++argument)
    loadArgument(instance, arguments, argument);
  for (int64_t execution = 0; execution < options.repeat; ++execution)
    report.record(executable, instance.run());

  if (stats)
    stats->write(toJson(report));
  if (outputs)
    writeResults(*outputs, executable, instance, model.emptyOutputs());
  if (stats)
    stats->commit();
  return report;
}

} // namespace mw
