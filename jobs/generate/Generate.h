// Continues prompts, a token at a time.
#pragma once

#include "jobs/generate/InferenceEngine.h"
#include "jobs/report/Generation.h"
#include "jobs/tokenizer/Sampling.h"
#include "support/Request.h"

namespace mw {

using Prompts = std::vector<std::vector<int64_t>>;

struct GenerateOptions {
  int64_t maxNewTokens = 0;
  text::Sampling sampling;
  bool ignoreEndTokens = false;
  /// These replace what the model's generation_config.json says.
  std::optional<std::vector<int64_t>> endTokens;
  std::optional<double> repetitionPenalty;
  std::optional<int64_t> minNewTokens;
  PrefillOptions prefill;

  void declare(auto option) {
    option(maxNewTokens,
           Flag{"max-new-tokens", "N", "Stop after N new tokens, unless an end token comes first"},
           &Setting::count);
    option(ignoreEndTokens, Flag{"ignore-end-tokens", nullptr, "Go on past them"}, &Setting::isOn);
    option(endTokens,
           Flag{"end-token", "ID",
                "A token that ends a row, in place of the model's. May be repeated"},
           readTokens);
    option(minNewTokens,
           Flag{"min-new-tokens", "N", "Pick no end token before N others (default: the model's)"},
           &Setting::countFromZero);
    option(repetitionPenalty,
           Flag{"repetition-penalty", "X",
                "Above 1, makes the tokens so far less likely (default: the model's)"},
           &Setting::positiveNumber);
    sampling.declare(option);
    prefill.declare(option);
  }

  static std::vector<int64_t> readTokens(const Setting &setting);
};

/// The unmasked `input_ids` of each row. Throws an InputError.
Prompts readPrompts(const TensorFile &inputs);

/// `model.length`, if given, is the most tokens that the cache holds for a row. `observer` is
/// called with each token as soon as it is picked. Throws an InputError or a RunError.
Generation generate(const ModelOptions &model, const Prompts &prompts,
                    const CompileOptions &compileOptions, const GenerateOptions &options,
                    function_ref<void(size_t row, int64_t token)> observer);

} // namespace mw
