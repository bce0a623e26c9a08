// Reads a model's rope from its config, in all its spellings.
#pragma once

#include "frontends/huggingface/Config.h"
#include "frontends/nn/LanguageModel.h"
#include "frontends/nn/Rope.h"

namespace mw {

/// Where a family's config keeps its rope, and what it defaults to.
struct RopeSpelling {
  /// That of the module in transformers.
  std::string path = "model.rotary_emb";
  /// The top-level key of the base, and its default.
  std::string thetaKey = "rope_theta";
  double theta = 10000;
  /// The top-level key of the fraction of a head that is rotated. Only a family with a default for
  /// it can rotate a part.
  std::string fractionKey = "partial_rotary_factor";
  std::optional<double> fraction;
  /// In a family whose kinds of layer have a rope each, the section of `rope_parameters` for this
  /// one. `rope_scaling` is for "full_attention" alone.
  std::string layerType;
  /// The default of the top-level `original_max_position_embeddings`, if the family has that field.
  std::optional<int64_t> trainedLength;
  /// Types that mean "longrope" in this family.
  std::vector<std::string> longAliases;
  bool isInterleaved = false;
};

/// Reads it for the sizes of `model`, and records there the lengths at which it stops or changes.
std::shared_ptr<const Rope> readRope(const Config &config, LanguageModel &model,
                                     const RopeSpelling &spelling = {});

} // namespace mw
