#include "jobs/merge/Merge.h"

#include "frontends/huggingface/StoredWeights.h"
#include "ir/Program.h"
#include "jobs/model/ModelFiles.h"
#include "runtime/Files.h"
#include "runtime/tensors/StoredParts.h"
#include "support/Error.h"
#include "support/Paths.h"

#include "llvm/ADT/ScopeExit.h"

#include <nlohmann/json.hpp>

namespace fs = std::filesystem;

namespace mw {

static std::string withoutQuantization(const std::string &config) {
  auto json = nlohmann::ordered_json::parse(config);
  size_t erased = json.erase("quantization_config");
  if (json.contains("text_config") && json["text_config"].is_object())
    erased += json["text_config"].erase("quantization_config");
  return erased > 0 ? json.dump(2) + "\n" : config;
}

/// The tensors that go into the new checkpoint as they are.
static StoredTensors findUnchanged(const Checkpoint &checkpoint, ArrayRef<TensorSpec> merged) {
  StoredTensors unchanged = checkpoint.all();
  for (const TensorSpec &spec : merged)
    for (const StoredPart &part : storedParts(spec))
      for (NarrowFormat format : {NarrowFormat::Fp8, NarrowFormat::Mxfp4})
        for (const std::string &source : NarrowName{part.tensor, format}.sources())
          unchanged.erase(checkpoint.resolve(source).value_or(""));
  for (const auto &[name, tensor] : unchanged)
    findUsable(unchanged, name);
  return unchanged;
}

static void writeMerged(const Model &model, const CompileOptions &options, const fs::path &path) {
  std::vector<TensorSpec> specs = getResultSpecs(getEntry(model.module()));
  Checkpoint checkpoint(*model.argumentOptions().weights);
  StoredTensors unchanged = findUnchanged(checkpoint, specs);
  Arguments arguments = model.bindArguments();
  Compilation compiled = compile(model.module(), options);
  Instance instance(compiled.executable, {.threads = options.threads});
  loadArguments(instance, arguments);
  instance.run();

  size_t results = specs.size();
  for (TensorSpec &spec : specs)
    spec.name = storedNameOf(spec.name, checkpoint);
  for (const auto &[name, tensor] : unchanged)
    specs.push_back({name, tensor.dtype, tensor.shape});
  AtomicFile file(path);
  HostTensor copied;
  writeAsStored(file, specs, [&](size_t index, int64_t first, int64_t count, std::byte *target) {
    if (index < results)
      return instance.read(index, first, count, target);
    if (first == 0)
      copied = unchanged.at(specs[index].name).read();
    std::copy_n(copied.data.get() + first * byteWidth(copied.dtype),
                count * byteWidth(copied.dtype), target);
  });
}

void merge(ModelOptions given, const CompileOptions &options, const fs::path &folder) {
  given.requireExists();
  if (!given.isResizable() || Processes::job().size() > 1)
    throw InputError("merge takes a Hugging Face model, in a job of one process");
  std::error_code error;
  fs::path target = fs::weakly_canonical(fs::absolute(folder) / "", error).parent_path();
  if (isPresent(target) && !(isFolder(target) && fs::is_empty(target, error)))
    throw InputError(folder.string() + ": is in use; name a new or an empty folder");
  given.merges = true;
  given.length = 1;
  Model model(given);

  fs::path staging = target.string() + ".partial-" + std::to_string(::getpid());
  if (!fs::create_directories(staging, error))
    throw InputError(folder.string() + ": cannot be made: " + error.message());
  llvm::scope_exit cleanUp([&] { fs::remove_all(staging, error); });
  writeMerged(model, options, staging / "model.safetensors");
  for (const CompanionFile &companion : readCompanionFiles(given))
    writeFile(staging / companion.name, companion.definesModel
                                            ? withoutQuantization(companion.contents)
                                            : companion.contents);
  fs::rename(staging, target);
}

} // namespace mw
