// A model's prefill and decoding programs, loaded over one set of weights and one cache.
#pragma once

#include "compiler/Compile.h"
#include "jobs/model/Model.h"
#include "support/Request.h"

namespace mw {

/// Where prefill differs from decoding.
struct PrefillOptions {
  std::optional<std::string> rules;
  /// If present, it replaces `CompileOptions::attention`, even with "auto".
  std::optional<std::optional<AttentionForm>> attention;
  /// The most tokens of each row in one prefill chunk.
  std::optional<int64_t> chunk;

  void declare(auto option) {
    option(rules, Flag{"prefill-rules", "RULES", "Rules for prefill alone"}, &Setting::text);
    option(attention, Flag{"prefill-attention", "FORM", "The form of attention in prefill alone"},
           &CompileOptions::readAttention);
  }
};

/// Tokens of one row, of which the first is at `position`. A finished row has none.
struct RowTokens {
  std::span<const int64_t> tokens;
  int64_t position = 0;
};

class InferenceEngine {
public:
  /// For `model.batch` rows, of `model.length` tokens in all and `promptLength` at most to begin
  /// with. Throws an InputError or a RunError.
  InferenceEngine(ModelOptions model, int64_t promptLength, const CompileOptions &options,
                  const PrefillOptions &prefill);

  /// These two return the logits after each row's last token, as [batch, vocabulary] of f32. The
  /// first is called once, and frees its program's memory.
  HostTensor prefill(std::span<const std::vector<int64_t>> prompts);
  HostTensor decode(std::span<const RowTokens> rows);

  const Report &prefillReport() const { return prefiller.compiled.report; }
  const Report &decodeReport() const { return decoder.compiled.report; }

private:
  struct LoadedProgram {
    Compilation compiled;
    std::optional<Instance> instance;
    int64_t chunk = 1;
  };

  void execute(LoadedProgram &program, std::span<const RowTokens> rows);
  int64_t slotOf(int64_t position) const;

  LoadedProgram decoder, prefiller;
  /// The cache slots of a row, and the number of shards that they are split into.
  int64_t slots, slotShards;
};

} // namespace mw
