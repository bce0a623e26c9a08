#include "tools/options/Options.h"

#include "compiler/HostMachine.h"
#include "machine/MachineFile.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/differentiate/Recomputation.h"
#include "runtime/format/ExecutableFile.h"
#include "sharding/Parse.h"
#include "support/Error.h"
#include "support/Quantity.h"
#include "support/Spelling.h"
#include "tools/cli/Program.h"

namespace mw {

static std::optional<int64_t> tokenBlock(const CommandLine &line) {
  std::string word = lowercase(trim(line.get("token-block").value_or("auto")));
  if (word == "auto")
    return std::nullopt;
  return word == "none" ? 0 : line.count("token-block");
}

/// The NAME and the VALUE of each `--flag NAME=VALUE`.
static std::map<std::string, std::string> assignments(const CommandLine &line,
                                                      const std::string &flag) {
  std::map<std::string, std::string> all;
  for (StringRef each : line.all(flag)) {
    auto [name, value] = each.rsplit('=');
    if (!each.contains('='))
      throw InputError("--" + flag + ": '" + each.str() + "' is not of the form NAME=VALUE");
    if (!all.try_emplace(name.trim().str(), value.trim()).second)
      throw InputError("--" + flag + " names '" + name.trim().str() + "' twice");
  }
  return all;
}

bool isExecutable(const CommandLine &line, const std::vector<Flags> &allowed) {
  if (!ExecutableFile::isAt(line.model()))
    return false;
  for (const auto &[flag, values] : line.flags) {
    auto has = [&](const Flags &group) {
      return llvm::any_of(group, [&](const Flag &each) { return each.names == "--" + flag; });
    };
    if (llvm::none_of(allowed, has))
      throw InputError("--" + flag + " cannot change " + line.model() +
                       ", which is already compiled; give it to `meshwright compile`");
  }
  return true;
}

std::string modeOf(const CommandLine &line) {
  bool trains = line.command == "train";
  std::string mode = trains && !line.has("mode")
                         ? "train"
                         : line.choice("mode", {"forward", "grad", "train", "prefill", "decode"});
  if (line.has("grad") && (trains || line.has("mode")) && mode != "grad")
    throw InputError("--grad is --mode grad, which contradicts --mode " + mode);
  if (line.has("piece") && mode != "prefill" && line.command != "generate")
    throw InputError("--piece is for generate, and for --mode prefill");
  if ((trains != (mode == "train") &&
       !llvm::is_contained({"explain", "plan", "compile"}, line.command)) ||
      (line.command == "generate" && (line.has("mode") || line.has("grad"))))
    throw InputError(line.command + " does not take --mode " + mode);
  return line.has("grad") ? "grad" : mode;
}

ModelOptions modelOptions(const CommandLine &line) {
  ModelOptions options{.model = line.model(),
                       .inputs = line.get("inputs"),
                       .weights = line.get("weights"),
                       .batch = line.count("batch"),
                       .length = line.count("length"),
                       .randomWeights = line.has("random-weights")};
  std::string mode = modeOf(line);
  if (mode == "prefill" || mode == "decode")
    options.serving = {mode == "decode" ? 1 : line.count("piece").value_or(0)};
  options.lossOnly = mode == "grad";
  // The text of `mw.gradient` is not stable, so `import` stops at the loss.
  options.gradients = options.lossOnly && line.command != "import";
  if (std::optional<std::string> text = line.get("dtype")) {
    options.dtype = parseDType(*text);
    if (!options.dtype || !isFloat(*options.dtype))
      throw InputError("--dtype cannot be '" + *text + "'; expected one of f64, f32, bf16, f16");
  }
  options.seed = line.wholeNumber("seed").value_or(0);
  for (const auto &[name, size] : assignments(line, "dim"))
    options.dims[name] = size == "0" ? 0 : parseCount(size, "--dim " + name);
  for (const auto &[argument, names] : assignments(line, "axes"))
    for (StringRef name : llvm::split(names, ','))
      options.axes[argument].push_back(name.trim() == "_" ? "" : name.trim().lower());
  return options;
}

ProgramOptions programOptions(const CommandLine &line) {
  if (modeOf(line) == "train")
    return {modelOptions(line), stepOptions(line)};
  for (const char *flag : {"accumulate", "dropout", "beta1", "beta2", "weight-decay", "clip"})
    if (line.has(flag))
      throw InputError(std::string("--") + flag + " is for --mode train");
  return {modelOptions(line)};
}

static std::optional<CacheOptions> cacheOptions(const CommandLine &line) {
  return line.has("no-cache") ? std::nullopt : CacheOptions::fromEnvironment();
}

Machine machineNamed(const std::string &name, const CommandLine &line) {
  if (lowercase(trim(name)) != "host")
    return findMachine(name);
  if (Processes::job().size() > 1)
    throw InputError("--machine host: each process would measure other figures; give all the file "
                     "that `meshwright machine host` prints");
  return measureHost(threadsOf(line), cacheOptions(line));
}

static std::vector<std::string> attentionForms() {
  std::vector<std::string> forms{"auto"};
  forms.insert(forms.end(), kAttentionForms.begin(), kAttentionForms.end());
  return forms;
}

CompileOptions compileOptions(const CommandLine &line) {
  std::string target = line.choice("target", {"cpu", "cuda"});
  for (const char *flag : {"tf32", "emit-source"})
    if (line.has(flag) && target != "cuda")
      throw InputError(std::string("--") + flag + " is for --target cuda");
  std::vector<std::string> forms = attentionForms();
  std::vector<std::string> recomputations{"auto"};
  recomputations.insert(recomputations.end(), kRecomputations.begin(), kRecomputations.end());
  if (line.command == "check")
    forms.emplace_back(kAllForms);
  CompileOptions options{.placement = {line.get("mesh"), line.get("rules"), line.count("devices")},
                         .attention = line.choice("attention", forms),
                         .block = line.count("block").value_or(0),
                         .remat = line.choice("remat", recomputations),
                         .tokenBlock = tokenBlock(line),
                         .sweep = line.has("sweep"),
                         .target = target,
                         .arch = line.get("arch").value_or(""),
                         .allowsTf32 = line.has("tf32"),
                         .threads = threadsOf(line)};
  if (std::optional<std::string> text = line.get("memory"))
    options.memory = parseBytes(*text, "--memory");
  options.cache = cacheOptions(line);
  options.illustrates = line.has("html");
  if (std::optional<std::string> name = line.get("machine")) {
    options.machine = machineNamed(*name, line);
    const auto &[mesh, rules, devices] = options.placement;
    options.memory = options.memory.value_or(options.machine.memoryOfEach(
        mesh ? parseMesh(*mesh, devices).deviceCount() : devices.value_or(1)));
  }
  return options;
}

PlanOptions planOptions(const CommandLine &line) {
  line.require("machine", "--machine NAME, such as h100 or host");
  if (!line.has("mesh"))
    parseMesh("dp=-1", parseCount(line.require("devices", "--devices N"), "--devices"));
  PlanOptions options{.mayAccumulate = !line.has("accumulate")};
  options.candidates = line.count("top").value_or(options.candidates);
  if (line.has("max")) {
    std::string size = line.choice("max", {"length", "batch"});
    if (line.has(size) || line.has("inputs"))
      throw InputError("--max " + size + " finds the " + size + ", so neither --" + size +
                       " nor --inputs can give it");
    options.maximise =
        size == "batch" ? PlanOptions::Maximise::Batch : PlanOptions::Maximise::Length;
  }
  for (const auto &[flag, values] : line.flags) {
    if (llvm::is_contained({"mesh", "devices", "rules", "attention", "remat", "token-block",
                            "accumulate", "json", "html", "max", "top"},
                           flag))
      continue;
    for (const std::string &value : values) {
      options.otherFlags.push_back("--" + flag);
      if (!value.empty())
        options.otherFlags.push_back(value);
    }
  }
  return options;
}

CheckOptions checkOptions(const CommandLine &line) {
  return {.tolerance = line.number("tolerance"), .threads = threadsOf(line)};
}

StepOptions stepOptions(const CommandLine &line) {
  StepOptions options{line.count("accumulate").value_or(1),
                      line.number("dropout", /*below=*/1).value_or(0)};
  AdamWOptions &optimizer = options.optimizer;
  optimizer.beta1 = line.number("beta1", /*below=*/1).value_or(optimizer.beta1);
  optimizer.beta2 = line.number("beta2", /*below=*/1).value_or(optimizer.beta2);
  optimizer.weightDecay = line.number("weight-decay").value_or(0);
  optimizer.clip = line.positiveNumber("clip");
  return options;
}

GenerateOptions generateOptions(const CommandLine &line) {
  line.require("max-new-tokens", "--max-new-tokens N");
  bool samples = line.has("top-k") || line.has("top-p");
  GenerateOptions options{
      .maxNewTokens = *line.count("max-new-tokens"),
      .sampling = {line.number("temperature").value_or(samples ? 1 : 0),
                   line.count("top-k").value_or(0), line.number("top-p").value_or(1)},
      .ignoreEndTokens = line.has("ignore-end-tokens"),
      .prefill = {.rules = line.get("prefill-rules"), .piece = line.count("piece")}};
  if (options.sampling.topP == 0 || options.sampling.topP > 1)
    throw InputError("--top-p must be above 0, and at most 1");
  if (line.has("prefill-attention"))
    options.prefill.attention = line.choice("prefill-attention", attentionForms());
  return options;
}

TrainOptions trainOptions(const CommandLine &line) {
  TrainOptions options{.folder = line.require("output", "-o FOLDER, for the checkpoint"),
                       .log = line.get("log"),
                       .stats = line.get("stats"),
                       .resume = line.has("resume"),
                       .shuffle = !line.has("no-shuffle"),
                       .lossScale = line.positiveNumber("loss-scale"),
                       .step = stepOptions(line)};
  options.steps = line.require("steps", "--steps N") == "0" ? 0 : *line.count("steps");
  options.saveEvery = line.count("save-every").value_or(options.saveEvery);
  RateSchedule &schedule = options.schedule;
  schedule.peak = line.number("lr").value_or(schedule.peak);
  schedule.warmup = line.get("warmup") == "0" ? 0 : line.count("warmup").value_or(0);
  if (line.choice("schedule", {"constant", "cosine"}) == "cosine")
    schedule.cosineEnd = line.number("min-lr").value_or(0);
  else if (line.has("min-lr"))
    throw InputError("--min-lr is for --schedule cosine");
  return options;
}

} // namespace mw
