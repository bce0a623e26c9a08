#include "jobs/options/JobOptions.h"

#include "jobs/model/Download.h"
#include "runtime/format/ExecutableFile.h"
#include "sharding/Parse.h"
#include "support/Error.h"

namespace mw {
namespace {

enum class Mode : uint8_t { Forward, Grad, Train, Prefill, Decode };
constexpr std::array kModes{"forward", "grad", "train", "prefill", "decode"};

/// Which program to build of the model.
struct ModeOptions {
  Mode mode = Mode::Forward;
  bool grad = false;
  std::optional<int64_t> prefillChunk;

  void declare(auto option) {
    option(mode,
           Flag{"mode", "MODE", "Which program to build: forward, grad, train, prefill or decode"},
           [](const Setting &name) { return name.choiceOf<Mode>(kModes); });
    option(grad, Flag{"grad", nullptr, "The loss and its gradients: the same as --mode grad"},
           &Setting::isOn);
    option(prefillChunk,
           Flag{"prefill-chunk", "N", "The most tokens of each row that prefill takes at a time",
                "piece"},
           &Setting::count);
  }
};

constexpr int64_t kUsualAnswerTokens = 1024;

constexpr Flag kNoCache{"no-cache", nullptr,
                        "Neither read nor fill the cache of compiled programs"};
constexpr Flag kSweep{"sweep", nullptr, "Add the peak and estimated time under other block sizes"};

ModeOptions modeOptions(const Request &request) {
  bool trains = request.command == "train", generates = request.command == "generate";
  ModeOptions options = request.read(ModeOptions{trains ? Mode::Train : Mode::Forward});
  std::string name = kModes[llvm::to_underlying(options.mode)];
  if (options.grad && (trains || request.has("mode")) && options.mode != Mode::Grad)
    throw InputError("--grad is --mode grad, which contradicts --mode " + name);
  if (options.prefillChunk && options.mode != Mode::Prefill && !generates)
    throw InputError(request.settings.at("prefill-chunk").flag +
                     " is for generate, and for --mode prefill");
  bool takesAnyMode = llvm::is_contained({"explain", "plan", "compile"}, request.command);
  if ((trains != (options.mode == Mode::Train) && !takesAnyMode) ||
      ((generates || request.command == "eval") && (request.has("mode") || options.grad)))
    throw InputError(request.command + " does not take --mode " + name);
  if (options.grad)
    options.mode = Mode::Grad;
  return options;
}

ModelParts partsNeededBy(const Request &request) {
  if (llvm::is_contained({"explain", "plan", "compile", "import"}, request.command) ||
      request.has("shrink"))
    return ModelParts::Config;
  return request.command == "tokenize" || request.has("random-weights") ? ModelParts::Tokenizer
                                                                        : ModelParts::Weights;
}

bool checksAllForms(const Request &request) {
  return request.command == "check" && request.has("attention") &&
         request.settings.at("attention").word() == "all";
}

} // namespace

Flags hostFlags() { return flagsOf<ProcessOptions>() + Flags{kNoCache}; }

Flags compileFlags() {
  return flagsOf<ModelOptions>() + flagsOf<ModeOptions>() + flagsOf<CompileOptions>() + hostFlags();
}

Flags importFlags() {
  Flags flags = flagsOf<ModelOptions>() + flagsOf<ModeOptions>() + flagsOf<PlacementOptions>();
  std::ranges::find(flags, StringRef("grad"), &Flag::name)->help =
      "Make the loss a language model's one result, for --grad or for train";
  return flags;
}

Flags checkFlags() { return flagsOf<ModelCheckOptions>() + compileFlags(); }

Flags explainFlags() { return Flags{kSweep} + compileFlags() + flagsOf<StepOptions>(); }

Flags planFlags() { return flagsOf<PlanOptions>() + compileFlags() + flagsOf<StepOptions>(); }

Flags trainFlags() { return flagsOf<TrainOptions>() + compileFlags(); }

Flags evalFlags() { return flagsOf<TextDataOptions>() + compileFlags(); }

Flags mergeFlags() {
  Flags flags = flagsOf<ModelOptions>() + hostFlags();
  std::erase_if(flags, [](const Flag &flag) {
    return !llvm::is_contained({"adapter", "dtype", "threads", "no-cache"}, StringRef(flag.name));
  });
  return flags;
}

bool isExecutable(const Request &request, const Flags &allowed) {
  if (!ExecutableFile::isAt(request.model()))
    return false;
  for (const auto &[name, setting] : request.settings)
    if (llvm::none_of(allowed, [&](const Flag &flag) { return flag.name == name; }))
      throw InputError(setting.flag + " cannot change " + request.model() +
                       ", which is already compiled; give it to `meshwright compile`");
  return true;
}

std::optional<CacheOptions> cacheOptions(const Request &request) {
  return request.has(kNoCache.name) ? std::nullopt : CacheOptions::fromEnvironment();
}

CompileOptions compileOptions(const Request &request) {
  Request own = request;
  if (checksAllForms(request))
    own.settings.erase("attention");
  CompileOptions options = own.read(CompileOptions{.threads = threadsOf(request),
                                                   .cache = cacheOptions(request),
                                                   .sweep = request.has(kSweep.name)});
  for (const char *name : {"tf32", "emit-source", "tilings", "source-only"})
    if (request.has(name) && options.target != Backend::Cuda &&
        (options.target != Backend::Xla || name != std::string_view("tf32")))
      throw InputError(std::string("--") + name + " is for --target cuda");
  if (options.target == Backend::Xla && options.collectives == CollectiveMode::Ordered)
    throw InputError("--collectives ordered: XLA chooses the order of its sums itself");
  if (request.has("machine") && !options.memory) {
    const auto &[mesh, rules, devices] = options.placement;
    options.memory = options.machine.memoryOfEach(mesh ? parseMesh(*mesh, devices).deviceCount()
                                                       : devices.value_or(1));
  }
  return options;
}

ModelOptions modelOptions(const Request &request) {
  auto options = request.read<ModelOptions>();
  options.model = request.model();
  auto [mode, grad, prefillChunk] = modeOptions(request);
  if (mode == Mode::Prefill || mode == Mode::Decode)
    options.serving = {mode == Mode::Decode ? 1 : prefillChunk.value_or(0)};
  downloadIfMissing(options.model, partsNeededBy(request));
  options.lossOnly = mode == Mode::Grad;
  // The text of `mw.gradient` is not stable, so `import` stops at the loss.
  options.gradients = options.lossOnly && request.command != "import";
  return options;
}

ProgramOptions programOptions(const Request &request) {
  if (modeOptions(request).mode == Mode::Train)
    return {modelOptions(request), request.read<StepOptions>()};
  for (const Flag &flag : flagsOf<StepOptions>())
    if (request.has(flag.name))
      throw InputError(std::string("--") + flag.name + " is for --mode train");
  return {modelOptions(request)};
}

ModelCheckOptions checkOptions(const Request &request) {
  return request.read(ModelCheckOptions{.allForms = checksAllForms(request)});
}

PlanOptions planOptions(const Request &request) {
  request.require("machine", "--machine NAME, such as h100 or host");
  if (!request.has("mesh")) {
    request.require("devices", "--devices N");
    parseMesh("dp=-1", request.read<PlacementOptions>().devices);
  }
  PlanOptions options = request.read(PlanOptions{.mayAccumulate = !request.has("accumulate")});
  if (options.maximise) {
    std::string size = request.settings.at("max").word();
    if (request.has(size) || request.has("inputs"))
      throw InputError("--max " + size + " finds the " + size + ", so neither --" + size +
                       " nor --inputs can give it");
  }
  // A candidate's flags repeat what describes the problem, and spell the plan's choices themselves.
  for (const auto &[name, setting] : request.settings)
    if (!llvm::is_contained({"mesh", "devices", "rules", "attention", "remat", "token-block",
                             "accumulate", "interleave", "json", "html", "max", "top", "tokens"},
                            name))
      llvm::append_range(options.otherFlags, setting.commandLine());
  return options;
}

GenerateOptions generateOptions(const Request &request) {
  if (!request.has("chat"))
    request.require("max-new-tokens", "--max-new-tokens N");
  bool samples = request.has("top-k") || request.has("top-p");
  GenerateOptions options = request.read(GenerateOptions{
      .maxNewTokens = kUsualAnswerTokens, .sampling = {.temperature = samples ? 1.0 : 0.0}});
  if (options.sampling.topP == 0 || options.sampling.topP > 1)
    throw InputError("--top-p must be above 0, and at most 1");
  options.prefill.chunk = modeOptions(request).prefillChunk;
  return options;
}

TrainOptions trainOptions(const Request &request) {
  request.require("output", "-o FOLDER, for the checkpoint");
  request.require("steps", "--steps N");
  auto options = request.read<TrainOptions>();
  if (request.has("min-lr") && !options.schedule.isCosine)
    throw InputError("--min-lr is for --schedule cosine");
  if (request.has("eval-every") && options.evalFiles.empty())
    throw InputError("--eval-every is for --eval-data");
  if (options.text.truncates && options.text.files.empty() && options.evalFiles.empty())
    throw InputError("--truncate is for the conversations of --data");
  return options;
}

} // namespace mw
