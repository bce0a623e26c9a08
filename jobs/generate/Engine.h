// A model's prefill and decoding programs, loaded over one set of weights and one cache.
#pragma once

#include "compiler/Compile.h"
#include "jobs/model/Model.h"

namespace mw {

/// What prefill does otherwise than decoding.
struct PrefillOptions {
  std::optional<std::string> rules, attention;
  /// The most tokens of each row that it takes at a time.
  std::optional<int64_t> piece;
};

/// Tokens of one row, of which the first is at `position`. A row without tokens rests.
struct Feed {
  std::span<const int64_t> tokens;
  int64_t position = 0;
};

class Engine {
public:
  /// For `model.batch` rows, of `model.length` tokens in all and `promptLength` at most to begin
  /// with. Throws an InputError or a RunError.
  Engine(ModelOptions model, int64_t promptLength, const CompileOptions &options,
         const PrefillOptions &prefill);

  /// These two give the logits after each row's last token, as [batch, vocabulary] of f32. The
  /// first is called once, and lets its program's memory go.
  HostTensor prefill(std::span<const std::vector<int64_t>> prompts);
  HostTensor decode(std::span<const Feed> rows);

  const Report &prefillReport() const { return prefiller.compiled.report; }
  const Report &decodeReport() const { return decoder.compiled.report; }

private:
  struct Program {
    Compilation compiled;
    std::optional<Instance> instance;
    int64_t piece = 1;
  };

  void execute(Program &program, std::span<const Feed> rows);
  int64_t slotOf(int64_t position) const;

  Program decoder, prefiller;
  /// A row's slots, and the devices that share them.
  int64_t slots, slotShards;
};

} // namespace mw
