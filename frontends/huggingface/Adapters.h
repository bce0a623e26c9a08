// LoRA adapters: new ones, and those in a folder of PEFT's.
#pragma once

#include "frontends/nn/WeightForms.h"
#include "runtime/tensors/TensorSpec.h"
#include "support/Request.h"

#include <filesystem>
#include <memory>

namespace mw {

struct LoraOptions {
  std::optional<int64_t> rank;
  /// By default the rank.
  std::optional<double> alpha;
  /// The endings of modules' names. Empty for all linear layers and experts but routers and the
  /// head.
  std::vector<std::string> targets;

  void declare(auto option) {
    option(rank,
           Flag{"lora-rank", "R", "Freeze the weights, and train a LoRA adapter of this rank"},
           &Setting::count);
    option(alpha, Flag{"lora-alpha", "A", "The adapter's updates are scaled by A / R (default 1)"},
           &Setting::positiveNumber);
    option(
        targets,
        Flag{"lora-targets", "NAMES", "Its modules, such as q_proj,v_proj (default: all-linear)"},
        readTargets);
  }

  static std::vector<std::string> readTargets(const Setting &setting);
};

std::unique_ptr<Adapter> newAdapter(const LoraOptions &options);
/// Throws an InputError for any setting that is not plain LoRA's.
std::unique_ptr<Adapter> readAdapter(const std::filesystem::path &folder);

/// The adapter_config.json of a new adapter, whose factors are among `arguments`.
std::string printAdapterConfig(const LoraOptions &options, const std::string &baseModel,
                               std::span<const TensorSpec> arguments);

} // namespace mw
