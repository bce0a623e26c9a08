#include "runtime/Files.h"

#include "runtime/tensors/StoredParts.h"

namespace mw {

void loadArgument(Instance &instance, const Arguments &arguments, size_t argument, size_t skipped) {
  for (int64_t slice = 0; slice < arguments.slices(argument); ++slice)
    instance.load(skipped + argument, arguments.slice(argument, slice),
                  arguments.slices(argument) > 1 ? std::optional(slice) : std::nullopt);
}

void loadArguments(Instance &instance, const Arguments &arguments, size_t skipped) {
  for (size_t argument = 0; argument < arguments.size(); ++argument)
    loadArgument(instance, arguments, argument, skipped);
}

void writeResults(AtomicFile &file, const Executable &executable, const Instance &instance) {
  std::vector<TensorSpec> specs;
  for (const Executable::Result &result : executable.results)
    specs.push_back(result.spec);
  specs.insert(specs.end(), executable.emptyOutputs.begin(), executable.emptyOutputs.end());
  writeAsStored(file, specs, [&](size_t result, int64_t first, int64_t count, std::byte *target) {
    instance.read(result, first, count, target);
  });
}

} // namespace mw
