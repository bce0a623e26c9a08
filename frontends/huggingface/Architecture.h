// A decoder-only transformer, described without regard to its family.
#pragma once

#include "frontends/huggingface/Activation.h"
#include "frontends/huggingface/Rope.h"

namespace mw {

/// A module with a `weight`, and perhaps a `bias`.
struct Module {
  /// Its path in transformers, with "{}" for the index of its layer.
  std::string name;
  bool hasBias = false;

  explicit operator bool() const { return !name.empty(); }
};

struct Architecture {
  int64_t layers = 0, vocabulary = 0, width = 0, mlpWidth = 0;
  int64_t heads = 0, kvHeads = 0, headSize = 0;
  int64_t maxLength = 0;
  /// That of a row's first token, where the inputs have no positions.
  int64_t firstPosition = 0;

  /// A layer norm subtracts the mean, and an RMS norm does not.
  bool normsCenter = false;
  double epsilon = 0;
  Activation activation = nullptr;
  /// Positions enter through this, or else through `positionEmbedding`.
  std::optional<Rope> rope;

  /// For each layer, how many keys a query sees, itself included. Nothing means all before it.
  std::vector<std::optional<int64_t>> windows;
  /// In place of 1 / sqrt(headSize).
  std::optional<double> scoreScale;
  /// Whether the scores of layer i are also divided by i + 1.
  bool scoresShrinkWithDepth = false;

  /// Whether the layers' matrices are stored as [input, output] rather than [output, input].
  bool inputsFirst = false;
  /// Whether `head` has the weight of `tokenEmbedding`.
  bool tied = false;
  /// The row of `tokenEmbedding` that gets no gradient from being looked up.
  std::optional<int64_t> paddingToken;

  /// The paths of the modules that only hold others.
  std::string body, layer, attention, mlp;

  Module tokenEmbedding, positionEmbedding;
  Module attentionNorm;
  /// Either the first, or the three after it.
  Module queryKeyValue, query, key, value;
  Module attentionOutput;
  Module mlpNorm;
  /// With a gate the MLP is down(activation(gate x) * up x), and else down(activation(up x)).
  Module gate, up, down;
  Module finalNorm, head{"lm_head"};

  /// What every position must stay below, if anything.
  std::optional<int64_t> positionLimit() const {
    return rope && !rope->isBounded ? std::nullopt : std::optional(maxLength);
  }
};

/// Throws an InputError for a family, or a setting, that is not supported.
Architecture readArchitecture(const Config &config);

} // namespace mw
