// The blocks of Llama, which most other families start from and then change.
#pragma once

#include "frontends/huggingface/RopeSettings.h"
#include "frontends/huggingface/Settings.h"
#include "frontends/nn/DecoderLayer.h"
#include "frontends/nn/Mlp.h"
#include "frontends/nn/SelfAttention.h"

namespace mw {

struct LlamaDefaults {
  int64_t layers = 32;
  /// As `readSizes` takes them.
  ModelSizes sizes;
  double epsilon = 1e-6;
  const char *activationKey = "hidden_act", *activation = "silu";
  bool isTied = false;
  std::optional<int64_t> paddingToken;
};

struct LlamaBlocks {
  /// Without biases, and without the rope.
  LlamaBlocks(const Config &config, const LlamaDefaults &defaults);

  /// Gives all four projections of attention a bias if `attention_bias` asks for it.
  void readAttentionBias(const Config &config);
  /// A norm of the same kind as the final one.
  Norm norm(const char *name, const char *letters = "e") const {
    return model.finalNorm.named(name, letters);
  }
  /// The model, whose layers have a norm before attention and another before the MLP.
  LanguageModel withPreNorms() const { return withPreNorms(mlp); }
  LanguageModel withPreNorms(const ModelBlock &feedForward, double branchScale = 1) const;

  /// Its layers are all of the first kind, and the kinds are yet to be given.
  LanguageModel model;
  SelfAttention attention;
  Mlp mlp;
};

} // namespace mw
