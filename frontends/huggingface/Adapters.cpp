// PEFT wraps the module of the experts once for each parameter that it adapts, the last outermost.
// So the factors of `down_proj` are those of "experts", and then `gate_up_proj` has
// "experts.base_layer".
#include "frontends/huggingface/Adapters.h"

#include "frontends/huggingface/Config.h"
#include "frontends/huggingface/Settings.h"
#include "runtime/tensors/AdapterFiles.h"
#include "runtime/tensors/Checkpoint.h"
#include "runtime/tensors/StoredParts.h"
#include "support/Error.h"
#include "support/Paths.h"
#include "support/text/Pattern.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Regex.h"

namespace fs = std::filesystem;
using llvm::StringRef;

namespace mw {
namespace {

constexpr llvm::StringLiteral kUpParameter = "gate_up_proj", kDownParameter = "down_proj";

bool endsWithModule(StringRef path, StringRef ending) {
  return path.consume_back(ending) && (path.empty() || path.ends_with("."));
}

/// The module that has the factors of a matrix.
std::string holderOf(StringRef matrix, MatrixKind kind, bool adaptsDown) {
  if (kind != MatrixKind::Experts)
    return matrix.str();
  auto [experts, parameter] = matrix.rsplit('.');
  return experts.str() + (parameter == kUpParameter && adaptsDown ? ".base_layer" : "");
}

bool targetsExperts(llvm::ArrayRef<std::string> targets, StringRef parameter) {
  return targets.empty() || llvm::any_of(targets, [&](StringRef target) {
           return endsWithModule(target, "experts") || target == parameter ||
                  endsWithModule(target, ("experts." + parameter).str());
         });
}

class NewAdapter : public Adapter {
public:
  explicit NewAdapter(LoraOptions options) : options(std::move(options)) {}

  std::optional<LowRank> updateOf(const std::string &matrix, MatrixKind kind) override {
    if (kind == MatrixKind::Embedding || kind == MatrixKind::Router)
      return std::nullopt;
    names.insert(matrix.substr(matrix.rfind('.') + 1));
    bool isTarget = options.targets.empty() && kind != MatrixKind::Head;
    for (const std::string &target : options.targets)
      if (endsWithModule(matrix, target) ||
          (kind == MatrixKind::Experts &&
           endsWithModule(StringRef(matrix).rsplit('.').first, target))) {
        used.insert(target);
        isTarget = true;
      }
    if (!isTarget)
      return std::nullopt;
    auto rank = static_cast<double>(*options.rank);
    return LowRank{holderOf(matrix, kind, targetsExperts(options.targets, kDownParameter)),
                   *options.rank, options.alpha.value_or(rank) / rank};
  }

  void requireAllUsed() const override {
    for (const std::string &target : options.targets)
      if (!used.contains(target))
        throw InputError("--lora-targets: '" + target + "' is no linear layer of this model" +
                         suggestion(target, std::vector(names.begin(), names.end())));
  }

private:
  LoraOptions options;
  std::set<std::string> names, used;
};

/// Everything after the layer's number, which all layers have in common, whatever prefix the
/// model's own names have.
std::string withinLayer(StringRef module) {
  static const llvm::Regex upToLayer(R"(^.*\.([0-9]+|\{\})\.)");
  return upToLayer.sub("", module);
}

/// `pattern` is a key of `patterns`.
bool endsWithPattern(const std::string &module, const Config &patterns,
                     const std::string &pattern) try {
  return !text::Pattern::regex("\\A(?:.*\\.)?(?:" + pattern + ")\\z").findAll(module).empty();
} catch (const InputError &error) {
  patterns.refuse(pattern,
                  std::string("is not a regular expression that can be used: ") + error.what());
}

class StoredAdapter : public Adapter {
public:
  explicit StoredAdapter(const fs::path &folder)
      : folder(folder), config(folder / peft::kConfigFile), tensors(folder, {}) {
    refuseVariants();
    tensors.addAdapter(folder);
    for (const auto &[name, tensor] : tensors.all()) {
      StringRef module = name;
      if (!peft::isFactor(name))
        throw InputError(
            folder.string() + ": '" + name +
            "' is not a factor of LoRA; merge this adapter with PEFT's merge_and_unload");
      if (module.consume_back(peft::kInputFactor))
        modules[withinLayer(module)].push_back(module.str());
    }
    if (modules.empty())
      throw InputError(folder.string() + ": the adapter has no tensors");
  }

  std::optional<LowRank> updateOf(const std::string &matrix, MatrixKind kind) override {
    std::vector<std::string> parameters =
        config.texts("target_parameters").value_or(std::vector<std::string>());
    if (kind == MatrixKind::Embedding ||
        (kind == MatrixKind::Experts &&
         !targetsExperts(parameters, StringRef(matrix).rsplit('.').second)))
      return std::nullopt;
    std::string holder = holderOf(matrix, kind, targetsExperts(parameters, kDownParameter));
    auto found = modules.find(withinLayer(holder));
    if (found == modules.end())
      return std::nullopt;
    used.insert(found->first);
    std::optional<LowRank> update;
    for (const std::string &module : found->second) {
      // PEFT's patterns see the matrix in a layer of its own number.
      std::string named =
          module.substr(0, module.size() - found->first.size()) + withinLayer(matrix);
      LowRank own = updateFor(holder, kind == MatrixKind::Router ? named + ".weight" : named);
      if (update && std::pair(own.rank, own.scale) != std::pair(update->rank, update->scale))
        throw InputError(folder.string() + ": the layers have different ranks or alphas for " +
                         found->first + ", which is not supported");
      update = own;
    }
    return update;
  }

  void requireAllUsed() const override {
    for (const auto &[within, all] : modules)
      if (!used.contains(within))
        throw InputError(
            folder.string() + ": '" + all.front() +
            "' is no linear layer of this model; check that the adapter belongs to it");
  }

private:
  void refuseVariants() const {
    if (config.text("peft_type").value_or("LORA") != "LORA")
      config.refuse("peft_type", "must be LORA");
    for (const char *key : {"use_dora", "lora_bias", "use_qalora"})
      if (config.flag(key).value_or(false))
        config.refuse(key, "is true, which is not supported");
    for (const char *key : {"layer_replication", "alora_invocation_tokens", "arrow_config",
                            "use_bdlora", "kasa_config", "monteclora_config"})
      if (config.has(key))
        config.refuse(key, "is set, which is not supported");
    // These move a part of each weight into the adapter, whose factors then fit only the changed
    // model.
    if (std::string start = config.spelling("init_lora_weights");
        llvm::any_of(std::array{"pissa", "olora", "corda", "loftq", "lora_ga"},
                     [&](const char *name) { return StringRef(start).contains(name); }))
      config.refuse("init_lora_weights",
                    "is " + start +
                        ", which changes the model's own weights; have PEFT save it as plain LoRA");
  }

  /// The field that says this for `module`: the first entry of `patternsKey` that matches the end
  /// of its name, or else `key` of the whole config.
  std::pair<Config, std::string> findSetting(const char *key, const char *patternsKey,
                                             const std::string &module) const {
    if (std::optional<Config> patterns = config.section(patternsKey))
      for (const std::string &pattern : patterns->keys())
        if (endsWithPattern(module, *patterns, pattern))
          return {*patterns, pattern};
    return {config, key};
  }

  LowRank updateFor(const std::string &holder, const std::string &module) const {
    auto [ranks, rankKey] = findSetting("r", "rank_pattern", module);
    auto [alphas, alphaKey] = findSetting("lora_alpha", "alpha_pattern", module);
    int64_t rank = readModestSize(ranks, rankKey, 8);
    double divisor = std::pow(rank, config.flag("use_rslora").value_or(false) ? 0.5 : 1);
    return {holder, rank, alphas.number(alphaKey).value_or(8) / divisor};
  }

  fs::path folder;
  Config config;
  Checkpoint tensors;
  /// The modules that have factors, by `withinLayer`.
  std::map<std::string, std::vector<std::string>> modules;
  std::set<std::string> used;
};

} // namespace

std::vector<std::string> LoraOptions::readTargets(const Setting &setting) {
  std::vector<std::string> targets;
  for (const std::string &list : setting.texts())
    for (StringRef name : llvm::split(list, ','))
      targets.push_back(name.trim().str());
  return targets == std::vector<std::string>{"all-linear"} ? std::vector<std::string>() : targets;
}

std::unique_ptr<Adapter> newAdapter(const LoraOptions &options) {
  return std::make_unique<NewAdapter>(options);
}

std::unique_ptr<Adapter> readAdapter(const fs::path &folder) {
  if (!isPresent(folder / peft::kConfigFile))
    throw InputError("--adapter: " + folder.string() + " has no " + peft::kConfigFile);
  return std::make_unique<StoredAdapter>(folder);
}

std::string printAdapterConfig(const LoraOptions &options, const std::string &baseModel,
                               std::span<const TensorSpec> arguments) {
  llvm::json::Array modules;
  std::set<std::string> parameters;
  for (const TensorSpec &spec : arguments) {
    for (const StoredPart &part : storedParts(spec)) {
      StringRef module = part.tensor;
      if (!module.consume_back(peft::kInputFactor) || module.ends_with(".base_layer"))
        continue;
      if (!endsWithModule(module, "experts"))
        modules.push_back(module.str());
      else
        for (StringRef parameter : {kUpParameter, kDownParameter})
          if (targetsExperts(options.targets, parameter))
            parameters.insert(withinLayer(module) + "." + parameter.str());
    }
  }
  llvm::json::Value config =
      llvm::json::Object{{"peft_type", "LORA"},
                         {"task_type", "CAUSAL_LM"},
                         {"base_model_name_or_path", baseModel},
                         {"r", *options.rank},
                         {"lora_alpha", options.alpha.value_or(*options.rank)},
                         {"target_modules", std::move(modules)},
                         {"target_parameters", parameters.empty() ? llvm::json::Value(nullptr)
                                                                  : llvm::json::Array(parameters)}};
  return llvm::formatv("{0:2}\n", config);
}

} // namespace mw
