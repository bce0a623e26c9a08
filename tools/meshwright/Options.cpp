#include "tools/meshwright/Options.h"

#include "passes/attention/AttentionChoice.h"
#include "passes/differentiate/Recomputation.h"
#include "support/Error.h"
#include "support/Quantity.h"
#include "support/Spelling.h"

namespace mw {

static std::optional<int64_t> count(const CommandLine &line, const std::string &flag) {
  std::optional<std::string> text = line.get(flag);
  return text ? std::optional(parseCount(*text, "--" + flag)) : std::nullopt;
}

/// One of `choices`, of which the first is the default.
static std::string choice(const CommandLine &line, const std::string &flag,
                          const std::vector<std::string> &choices) {
  std::string word = lowercase(trim(line.get(flag).value_or(choices.front())));
  if (!llvm::is_contained(choices, word))
    throw InputError("--" + flag + " cannot be '" + word + "'" + suggestion(word, choices));
  return word;
}

static int threads(const CommandLine &line) {
  constexpr int64_t kMaxThreads = 4096;
  int64_t asked = count(line, "threads").value_or(0);
  if (asked > kMaxThreads)
    throw InputError("--threads can be at most " + std::to_string(kMaxThreads));
  return static_cast<int>(asked);
}

static std::optional<int64_t> tokenBlock(const CommandLine &line) {
  std::string word = lowercase(trim(line.get("token-block").value_or("auto")));
  if (word == "auto")
    return std::nullopt;
  return word == "none" ? 0 : count(line, "token-block");
}

static bool asksForGradients(const CommandLine &line) {
  std::string mode = choice(line, "mode", {"forward", "grad"});
  if (line.has("grad") && line.has("mode") && mode != "grad")
    throw InputError("--grad is --mode grad, which contradicts --mode " + mode);
  return line.has("grad") || mode == "grad";
}

ModelOptions modelOptions(const CommandLine &line) {
  ModelOptions options{.model = line.model,
                       .inputs = line.get("inputs"),
                       .weights = line.get("weights"),
                       .batch = count(line, "batch"),
                       .length = count(line, "length"),
                       .randomWeights = line.has("random-weights")};
  options.lossOnly = asksForGradients(line);
  // The text of `mw.gradient` is not stable, so `import` stops at the loss.
  options.gradients = options.lossOnly && line.command != "import";
  if (std::optional<std::string> text = line.get("dtype")) {
    options.dtype = parseDType(*text);
    if (!options.dtype || !isFloat(*options.dtype))
      throw InputError("--dtype cannot be '" + *text + "'; expected one of f64, f32, bf16, f16");
  }
  if (std::optional<std::string> text = line.get("seed");
      text && StringRef(*text).trim().getAsInteger(10, options.seed))
    throw InputError("--seed: '" + *text + "' is not a whole number from 0 on");
  return options;
}

CompileOptions compileOptions(const CommandLine &line) {
  choice(line, "target", {"cpu"});
  std::vector<std::string> forms{"auto"};
  forms.insert(forms.end(), kAttentionForms.begin(), kAttentionForms.end());
  std::vector<std::string> recomputations{"auto"};
  recomputations.insert(recomputations.end(), kRecomputations.begin(), kRecomputations.end());
  if (line.command == "check")
    forms.emplace_back(kAllForms);
  CompileOptions options{.placement = {line.get("mesh"), line.get("rules"), count(line, "devices")},
                         .attention = choice(line, "attention", forms),
                         .block = count(line, "block").value_or(0),
                         .remat = choice(line, "remat", recomputations),
                         .tokenBlock = tokenBlock(line),
                         .sweep = line.has("sweep"),
                         .arch = line.get("arch").value_or(""),
                         .threads = threads(line)};
  if (std::optional<std::string> text = line.get("memory"))
    options.memory = parseBytes(*text, "--memory");
  return options;
}

RunOptions runOptions(const CommandLine &line) {
  return {line.get("outputs"), line.get("stats"), count(line, "repeat").value_or(1)};
}

CheckOptions checkOptions(const CommandLine &line) {
  CheckOptions options{.threads = threads(line)};
  if (std::optional<std::string> text = line.get("tolerance")) {
    double tolerance = 0;
    if (StringRef(*text).trim().getAsDouble(tolerance) || !std::isfinite(tolerance) ||
        tolerance < 0)
      throw InputError("--tolerance: '" + *text + "' is not a number such as 1e-4");
    options.tolerance = tolerance;
  }
  return options;
}

} // namespace mw
