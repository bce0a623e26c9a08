// Reads the settings that families have in common.
#pragma once

#include "frontends/huggingface/Config.h"
#include "frontends/nn/Activation.h"
#include "frontends/nn/LanguageModel.h"

namespace mw {

/// For sizes that lists are made from. It refuses one that is far above any real model's.
int64_t readModestSize(const Config &config, const std::string &key, int64_t fallback);

/// `whole`, the value of `wholeKey`, over `parts`, the value of `key`, which must divide it.
int64_t divideEvenly(const Config &config, int64_t whole, StringRef wholeKey, int64_t parts,
                     const std::string &key);

/// Under the names that Llama gives them. A default of 0 for `kvHeads` stands for all the heads,
/// and for `headSize`, the width over the heads. The window is not read.
ModelSizes readSizes(const Config &config, const ModelSizes &defaults);

/// Sets the number of experts, from the first of `keys` that is there, and how many a token
/// chooses.
void readExpertCounts(const Config &config, ModelSizes &sizes, ArrayRef<const char *> keys,
                      int64_t experts, int64_t chosen);

/// Whether each layer has an MLP in place of experts, by `mlp_only_layers` and
/// `decoder_sparse_step`.
std::vector<bool> readDenseLayers(const Config &config, int64_t layers);

/// Sets the weight of the load-balancing loss, which transformers adds if `output_router_logits` is
/// true.
void readRouterLoss(const Config &config, LanguageModel &model);

Activation readActivation(const Config &config, const std::string &key, const char *fallback);

/// Nothing if it is null, or absent without a default.
std::optional<int64_t> readWindow(const Config &config, std::optional<int64_t> fallback);
std::optional<double> readSoftCap(const Config &config, const std::string &key,
                                  std::optional<double> fallback);

/// Sets the kind of each layer of `model`, by its name in `layer_types`, or else from `byDefault`.
void readLayerKinds(const Config &config, LanguageModel &model,
                    const std::map<std::string, size_t> &kinds,
                    function_ref<size_t(int64_t layer)> byDefault);

/// The indices in `LayerStack::kinds` that `readLayerTypes` gives.
constexpr size_t kFullLayer = 0, kSlidingLayer = 1;

/// Sets the kind of each layer of `model`, from `layer_types`, or else from `slidesByDefault`. The
/// window is dropped if no layer slides.
void readLayerTypes(const Config &config, LanguageModel &model,
                    function_ref<bool(int64_t layer)> slidesByDefault);

} // namespace mw
