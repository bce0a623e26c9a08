// Imports a Hugging Face folder: `config.json` and, if they are there, safetensors weights.
#pragma once

#include "frontends/huggingface/Adapters.h"
#include "ir/Ops.h"
#include "runtime/tensors/TensorFile.h"

namespace mw {

struct Shrinking;

/// Asks for a program that takes a chunk of each row, and keeps a cache of what came before.
struct Serving {
  /// The tokens of each row that it takes, or 0 for the whole length.
  int64_t chunk = 0;
  /// The most that any program over the same cache takes. A window's cache needs room for them.
  int64_t longestChunk = 0;
  int64_t slotMultiple = 1;
};

struct HuggingFaceOptions {
  struct Training {
    double dropout = 0;
    /// Asks for `token_losses` and `is_target` instead, for each position, without a router's loss.
    bool byToken = false;
  };

  /// The compute type. By default that of the stored weights, else the config's, else f32.
  std::optional<DType> dtype;
  /// By default those of `inputs`, else 1 and the smaller of 1,024 and the model's maximum.
  std::optional<int64_t> batch, length;
  /// Gives the shapes, and says which of `attention_mask`, `position_ids` and `labels` there are.
  const TensorFile *inputs = nullptr;
  /// Whether the one result is `loss`. Without labels, they are the unmasked `input_ids`.
  bool lossOnly = false;
  /// The weight of the load-balancing loss, in place of the config's.
  std::optional<double> routerLoss;
  /// Asks for a small model of the same kind, which the checkpoint's weights do not fit.
  Shrinking *shrinking = nullptr;
  /// Asks for what a training step is built around. `inputs` may then have any number of rows, and
  /// the results are the sum of the losses and the number of targets, as an f64. With experts,
  /// `expert_loads` follows.
  std::optional<Training> training;
  /// `length` is then the cache's, and the results are the last logits and the cache.
  std::optional<Serving> serving;
  std::optional<NarrowFormat> quantize;
  /// The folder of an adapter to apply, or else the settings of a new one.
  std::optional<std::filesystem::path> adapter;
  LoraOptions lora;
  /// Asks for no other results than the plain values of the weights that are narrow or adapted.
  bool merges = false;
};

/// The folder itself if there is one of that name, and otherwise the snapshot that the hub's cache
/// holds of a model such as "openai-community/gpt2". Nothing is downloaded.
std::optional<std::filesystem::path> findModelFolder(std::string_view folderOrHubName);

/// A module whose `main` gives `logits` and, with labels, `loss`. Throws an InputError.
OwningOpRef<ModuleOp> importHuggingFace(MLIRContext &context, const std::filesystem::path &folder,
                                        const HuggingFaceOptions &options = {});

} // namespace mw
