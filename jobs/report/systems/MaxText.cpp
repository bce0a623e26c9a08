// The keys are those of MaxText's base.yml. It replaces that file's rules name by name, so a name
// that is to be replicated must be listed too.
#include "jobs/report/systems/OtherSystems.h"
#include "support/Spelling.h"

#include <map>
#include <numeric>
#include <ranges>
#include <sstream>

namespace mw {

static std::string maxTextAxis(const std::string &axis) {
  const std::map<std::string, std::string> axes{
      {"dp", "data"}, {"tp", "tensor"}, {"sp", "context"}, {"ep", "expert"}, {"pp", "pipeline"}};
  return axes.contains(axis) ? axes.at(axis) : axis;
}

/// A TPU pod counts as one host, and so as one slice.
static void writeDegrees(std::ostream &out, const Mesh &mesh, int64_t devicesPerHost) {
  // MaxText gives these two whatever devices are left, unless it is told.
  std::map<std::string, int64_t> degrees{{"ici_fsdp", 1}, {"dcn_data", 1}};
  for (const auto &[name, size] : std::views::reverse(mesh.dimensions())) {
    int64_t within = std::gcd(size, devicesPerHost);
    devicesPerHost /= within;
    for (auto [level, degree] : {std::pair("ici_", within), {"dcn_", size / within}})
      if (degree > 1)
        degrees[level + maxTextAxis(name)] = degree;
  }
  for (const auto &[key, degree] : degrees)
    out << "  " << key << "_parallelism: " << degree << "\n";
}

static void writeAxisRules(std::ostream &out, const Mesh &mesh, const Rules &rules) {
  std::map<std::string, std::vector<std::string>> names{
      {"batch", {"activation_batch", "activation_batch_no_exp"}},
      {"length", {"activation_length", "activation_length_no_exp"}},
      {"embed", {"embed", "embed_no_exp"}},
      {"heads", {"heads", "q_heads", "activation_heads"}},
      {"kv_heads", {"kv_heads", "activation_kv_heads"}},
      {"mlp", {"mlp", "activation_mlp"}},
      {"vocab", {"vocab", "activation_vocab"}},
      {"expert", {"exp", "activation_exp"}},
      {"cache_batch", {"cache_batch"}},
      {"cache_length", {"cache_sequence"}}};
  std::vector<std::string> lines, sharded;
  auto add = [&](const std::string &ours, const std::vector<std::string> &axes) {
    sharded.push_back(ours);
    for (const std::string &name : names.contains(ours) ? names.at(ours) : std::vector{ours})
      if (std::string line = "    - ['" + name + "', [" + quotedList(axes, '\'') + "]]\n";
          std::ranges::count(lines, line) == 0)
        lines.push_back(line);
  };
  for (const Rule &rule : rules) {
    // Flax passes over a rule of which any axis is taken, so `rest` is a list of ever fewer.
    bool isRest = rule.axes == std::vector<std::string>{Rule::kRest};
    std::vector<std::string> used;
    for (const std::string &axis :
         isRest ? std::vector<std::string>{"sp", "fsdp", "tp"} : rule.axes)
      if (mesh.find(axis))
        used.push_back(maxTextAxis(axis));
    for (; !used.empty(); used.resize(isRest ? used.size() - 1 : 0))
      add(rule.name, used);
  }
  for (const auto &[ours, theirs] : names)
    if (std::ranges::count(sharded, ours) == 0)
      add(ours, {});
  out << "  logical_axis_rules:\n" << join(lines, "");
}

static void writeStep(std::ostream &out, const Recipe &recipe) {
  // A custom policy recomputes all but what is listed.
  const std::map<std::string, std::string> policies{
      {"none", "none"},
      {"mlp", "save_dot_with_context_except_mlp"},
      {"attention", "custom\n  out_proj: device\n  mlpwi: device\n  mlpwi_0: device\n  mlpwi_1: "
                    "device\n  mlpwo: device"},
      {"matmuls", "custom\n  context: device"},
      {"full", "full"}};
  const Report &report = recipe.report;
  int64_t accumulated = recipe.pp > 1 ? 1 : recipe.microBatches;
  out << "  per_device_batch_size: "
      << static_cast<double>(report.batch.rows) /
             static_cast<double>(accumulated * report.mesh.deviceCount())
      << "\n  gradient_accumulation_steps: " << accumulated
      << "\n  max_target_length: " << report.batch.length
      << "\n  remat_policy: " << policies.at(report.remat)
      << "\n  num_vocab_tiling: " << recipe.lossBlocks() * recipe.microBatches / accumulated
      << "\n  attention: " << (recipe.machine.name.starts_with("tpu") ? "flash" : "cudnn_flash_te")
      << "\n";
  if (recipe.pp > 1)
    out << "  num_pipeline_microbatches: " << recipe.microBatches
        << "\n  num_pipeline_repeats: " << recipe.pipeline.rounds
        << "\n  num_layers_per_pipeline_stage: " << recipe.pipeline.chunkSize() << "\n";

  const std::map<std::string, std::string> strategies{
      {"ring", "ring"}, {"all-gather", "all_gather"}, {"ulysses", "ulysses"}, {"hybrid", "usp"}};
  std::vector<std::string> gaps;
  if (strategies.contains(recipe.attention))
    out << "  context_parallel_strategy: " << strategies.at(recipe.attention) << "\n";
  else if (!recipe.attention.empty())
    gaps.push_back(recipe.attention + " attention");
  if (!recipe.hasEvenStages())
    gaps.emplace_back("stages of unequal numbers of layers");
  if (recipe.microBatches % recipe.pp != 0)
    gaps.emplace_back("micro-batches that are not a multiple of the stages");
  if (recipe.pp > 1)
    gaps.emplace_back("interleaving the two passes, so it keeps all micro-batches' activations");
  if (recipe.lossBlocks() > 1)
    gaps.emplace_back("taking the MLP a block of tokens at a time, so it needs more memory");
  out << spellGaps(gaps);
}

std::string spellForMaxText(const Recipe &recipe) {
  std::ostringstream out;
  out << "  base_config: base.yml\n";
  writeDegrees(out, recipe.report.mesh, recipe.machine.devicesPerHost);
  if (recipe.trains())
    writeStep(out, recipe);
  writeAxisRules(out, recipe.report.mesh, recipe.rules);
  return out.str();
}

} // namespace mw
