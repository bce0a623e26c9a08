#include "driver/jobs/Run.h"

#include "driver/report/Json.h"
#include "runtime/tensors/StoredParts.h"

namespace mw {

/// One piece at a time, so that the model is never in memory twice.
static void load(Instance &instance, const Arguments &arguments) {
  for (size_t argument = 0; argument < arguments.size(); ++argument)
    for (int64_t piece = 0; piece < arguments.pieces(argument); ++piece)
      instance.load(argument, arguments.piece(argument, piece),
                    arguments.spec(argument).isStacked() ? std::optional(piece) : std::nullopt);
}

static void writeOutputs(AtomicFile &file, const Executable &executable, const Instance &instance,
                         ArrayRef<TensorSpec> empties) {
  std::vector<TensorSpec> specs;
  for (const Executable::Result &result : executable.results)
    specs.push_back(result.spec);
  llvm::append_range(specs, empties);
  writeAsStored(file, specs, [&](size_t result, int64_t first, int64_t count, std::byte *target) {
    instance.read(result, first, count, target);
  });
}

Report run(const Model &model, const CompileOptions &compileOptions, const RunOptions &options) {
  std::optional<AtomicFile> outputs, stats;
  if (options.outputs)
    outputs.emplace(*options.outputs);
  if (options.stats)
    stats.emplace(*options.stats);
  Arguments arguments = model.bindArguments();

  auto [executable, report] = compile(model.module(), compileOptions);
  Instance instance(executable, {.threads = compileOptions.threads});
  load(instance, arguments);
  for (int64_t execution = 0; execution < options.repeat; ++execution)
    report.record(executable, instance.run());

  if (stats)
    stats->write(toJson(report));
  if (outputs)
    writeOutputs(*outputs, executable, instance, model.emptyOutputs());
  if (stats)
    stats->commit();
  return report;
}

} // namespace mw
