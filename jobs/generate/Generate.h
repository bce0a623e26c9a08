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
  PrefillOptions prefill;

  void declare(auto option) {
    option(maxNewTokens,
           Flag{"max-new-tokens", "N", "Stop after N new tokens, unless an end token comes first"},
           &Setting::count);
    option(ignoreEndTokens, Flag{"ignore-end-tokens", nullptr, "Go on past them"}, &Setting::isOn);
    sampling.declare(option);
    prefill.declare(option);
  }
};

/// The unmasked `input_ids` of each row. Throws an InputError.
Prompts readPrompts(const TensorFile &inputs);

/// `model.length`, if given, is the most tokens that the cache holds for a row. `observer` is
/// called with each token as soon as it is picked. Throws an InputError or a RunError.
Generation generate(ModelOptions model, const Prompts &prompts,
                    const CompileOptions &compileOptions, const GenerateOptions &options,
                    function_ref<void(size_t row, int64_t token)> observer);

} // namespace mw
