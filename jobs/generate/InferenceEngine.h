// A model's prefill and decoding programs, loaded over one set of weights and one cache.
#pragma once

#include "compiler/Compile.h"
#include "jobs/generate/DecodeStep.h"
#include "support/Request.h"

namespace mw {

/// Where prefill differs from decoding.
struct PrefillOptions {
  std::optional<std::string> rules;
  /// If present, it replaces `CompileOptions::attention`, even with "auto".
  std::optional<std::optional<AttentionForm>> attention;
  /// The most tokens of each row in one prefill chunk.
  std::optional<int64_t> chunk;
  /// Whether more prompts may follow the first, so that the program stays loaded.
  bool recurs = false;

  void declare(auto option) {
    option(rules, Flag{"prefill-rules", "RULES", "Rules for prefill alone"}, &Setting::text);
    option(attention, Flag{"prefill-attention", "FORM", "The form of attention in prefill alone"},
           &CompileOptions::readAttention);
  }
};

/// The tokens of one row so far, of which the model has taken the first `fed`.
struct TokenSequence {
  std::vector<int64_t> tokens;
  int64_t fed = 0;

  int64_t pending() const { return std::ssize(tokens) - fed; }
};

class InferenceEngine {
public:
  /// Compiles and loads the steps. `prefill` has the same arguments as `decode`, and takes more
  /// tokens at a time. If it is null, `decode` takes the prompts too. Both must outlive the engine.
  /// Throws an InputError or a RunError.
  InferenceEngine(const DecodeStep &decode, const DecodeStep *prefill,
                  const CompileOptions &options, const PrefillOptions &prefillOptions);

  /// Runs one step on pending tokens of the rows, which may be fewer than the step's batch. Where
  /// the step takes padding, all rows run out of pending tokens in the same call.
  void feed(std::span<TokenSequence> rows);

  /// The logits after the last token that each row was fed, as [batch, vocabulary] of f32. The
  /// first call ends prefill, and unless that recurs, frees its program's memory.
  HostTensor logits();

  const Report &prefillReport() const { return ofPrefill; }
  const Report &decodeReport() const { return ofDecode; }

private:
  struct LoadedStep {
    const DecodeStep &step;
    Executable executable;
    std::optional<Instance> instance;
  };

  LoadedStep &current() { return prefiller && isPrefilling ? *prefiller : decoder; }
  int64_t slotOf(const DecodeStep::Slots &slots, int64_t position) const;

  LoadedStep decoder;
  std::optional<LoadedStep> prefiller;
  bool isPrefilling = true, prefillRecurs;
  Report ofPrefill, ofDecode;
};

} // namespace mw
