#include "jobs/data/TextData.h"

#include "jobs/corpus/BuildCorpus.h"
#include "jobs/model/ModelFiles.h"
#include "runtime/Instance.h"
#include "support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"

namespace fs = std::filesystem;

namespace mw {

static int64_t chooseRowLength(const ModelOptions &model) {
  constexpr int64_t kDefaultLength = 1024;
  auto [maxLength, positionLimit, ropeSwitch] = readTextLimits(model);
  int64_t length =
      model.length.value_or(std::min(kDefaultLength, maxLength.value_or(kDefaultLength)));
  if (length > positionLimit.value_or(length))
    throw InputError(
        llvm::formatv("--length is {0}, but the model has {1} positions", length, *positionLimit));
  return length;
}

/// A name for all that the rows depend on. Nothing for a pipe, whose contents cannot be told by its
/// date.
static std::optional<std::string> cacheNameOf(const text::CorpusRecipe &recipe,
                                              const ModelOptions &model) {
  constexpr int kRecipeVersion = 1;
  llvm::BLAKE3 hash;
  hash.update(
      llvm::formatv("{0} {1} {2}\n", kRecipeVersion, recipe.length, recipe.truncates).str());
  for (const fs::path &file : recipe.files) {
    llvm::sys::fs::file_status status;
    if (llvm::sys::fs::status(file.string(), status) || !llvm::sys::fs::is_regular_file(status))
      return std::nullopt;
    hash.update(llvm::formatv("{0} {1} {2} {3}\n", fs::absolute(file).string(),
                              status.getUniqueID().getFile(), status.getSize(),
                              status.getLastModificationTime().time_since_epoch().count())
                    .str());
  }
  for (const CompanionFile &file : readCompanionFiles(model))
    hash.update(file.name + file.contents);
  return llvm::toHex(hash.final<16>(), /*LowerCase=*/true) + ".tokens";
}

/// Where the corpus is kept, if it can be. Those that nobody has used for a month go.
static std::optional<fs::path> findPlaceInCache(const std::optional<CacheOptions> &cache,
                                                const std::optional<std::string> &name) try {
  if (!cache || !name)
    return std::nullopt;
  cache->create();
  fs::path folder = cache->folder / "corpora";
  fs::create_directory(folder);
  auto now = fs::file_time_type::clock::now();
  for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
    if (entry.path().filename() == *name)
      fs::last_write_time(entry, now);
    else if (entry.path().extension() == ".tokens" &&
             now - entry.last_write_time() > std::chrono::months(1))
      fs::remove(entry);
  }
  return ::access(folder.c_str(), W_OK) == 0 ? std::optional(folder / *name) : std::nullopt;
} catch (const fs::filesystem_error &) {
  return std::nullopt;
}

static text::Corpus openCorpus(const text::CorpusRecipe &recipe, const ModelOptions &model,
                               const CompileOptions &options) {
  std::optional<fs::path> cached = findPlaceInCache(options.cache, cacheNameOf(recipe, model));
  try {
    if (cached)
      return text::Corpus(*cached);
    // NOLINTNEXTLINE(bugprone-empty-catch): a missing or broken entry is built again.
  } catch (const InputError &) {
  }
  SmallString<128> temporary;
  if (!cached)
    llvm::sys::fs::createUniquePath("meshwright-%%%%%%%%.tokens", temporary, /*MakeAbsolute=*/true);
  llvm::FileRemover remover(temporary, !cached);
  fs::path path = cached.value_or(temporary.c_str());
  text::Tokenizer tokenizer = openTokenizer(model);
  text::buildCorpus(
      recipe, {*findCompanionFolder(model), tokenizer, readGenerationConfig(model).documentEnd},
      threadsPerDevice(options.threads, Processes::job().size()), path);
  return text::Corpus(path);
}

ModelOptions withText(ModelOptions model, const TextDataOptions &data,
                      const CompileOptions &options,
                      const std::function<void(const std::string &)> &note) {
  text::CorpusRecipe recipe{
      {data.files.begin(), data.files.end()}, chooseRowLength(model), data.truncates};
  model.corpus = std::make_shared<text::Corpus>(openCorpus(recipe, model, options));
  if (int64_t count = model.corpus->summary().truncated; count > 0)
    note(llvm::formatv("--truncate has cut {0} of the conversations to {1} tokens", count,
                       recipe.length));

  // The first row tells the model which inputs there are, and their length.
  StoredTensors first;
  for (auto [column, name] : llvm::enumerate(text::Corpus::kColumnNames)) {
    std::vector<int64_t> row = model.corpus->read(static_cast<text::Corpus::Column>(column), 0);
    HostTensor tensor =
        HostTensor::of(DType::I64, {1, recipe.length}, std::vector<double>(row.begin(), row.end()));
    first[name] = {tensor.dtype, tensor.shape, [tensor] { return tensor; }};
  }
  model.inputs.reset();
  model.tensors.emplace(recipe.files.front(), std::move(first));
  return model;
}

} // namespace mw
