// The flags are those of Megatron-LM's training/arguments.py. Its data parallelism is whatever the
// other sizes leave.
#include "jobs/report/systems/OtherSystems.h"

#include <map>
#include <sstream>

namespace mw {

std::string spellForMegatron(const Recipe &recipe) {
  if (!recipe.trains())
    return spellGaps({"anything but training a language model"});
  const Report &report = recipe.report;
  const PipelineSchedule &pipeline = recipe.pipeline;
  std::vector<std::string> gaps = recipe.gapsInPyTorch();
  std::ostringstream out;
  auto flag = [&](const char *name, const auto &value) {
    out << "  --" << name << " " << value << "\n";
  };
  for (auto [name, size] : {std::pair("tensor-model-parallel-size", recipe.tp),
                            {"context-parallel-size", recipe.sp},
                            {"expert-model-parallel-size", recipe.ep},
                            {"pipeline-model-parallel-size", recipe.pp},
                            {"num-virtual-stages-per-pipeline-rank", pipeline.rounds}})
    if (size > 1)
      flag(name, size);
  if (recipe.tp > 1)
    out << "  --sequence-parallel\n";
  if (int64_t last = pipeline.layersOf(pipeline.stages - 1);
      !recipe.hasEvenStages() && pipeline.rounds == 1 && last > 0)
    flag("decoder-last-pipeline-num-layers", last);
  else if (!recipe.hasEvenStages())
    gaps.emplace_back("these uneven stages, short of a --pipeline-model-parallel-layout");

  out << "  --use-distributed-optimizer\n";
  if (recipe.fsdp > 1 && recipe.pp > 1) {
    gaps.emplace_back("sharding weights within a pipeline's stage, so each holds its weights and "
                      "gradients whole");
  } else if (recipe.fsdp > 1) {
    out << "  --use-megatron-fsdp\n";
    flag("data-parallel-sharding-strategy", "optim_grads_params");
    if (recipe.dp > 1)
      flag("num-distributed-optimizer-instances", recipe.dp);
  }
  const std::map<std::string, std::string> forms{
      {"ring", "p2p"}, {"all-gather", "all_gather"}, {"ulysses", "a2a"}, {"hybrid", "a2a+p2p"}};
  if (forms.contains(recipe.attention))
    flag("cp-comm-type", forms.at(recipe.attention));
  else if (!recipe.attention.empty())
    gaps.push_back(recipe.attention + " attention");

  flag("global-batch-size", report.batch.rows);
  flag("micro-batch-size", recipe.localRows());
  flag("seq-length", report.batch.length);
  if (report.remat == "mlp")
    flag("recompute-granularity selective --recompute-modules", recipe.ep > 1 ? "mlp moe" : "mlp");
  else if (report.remat != "none")
    flag("recompute-granularity full --recompute-method uniform --recompute-num-layers", 1);
  if (report.remat == "attention" || report.remat == "matmuls")
    gaps.push_back("--remat " + report.remat + ", so whole layers are recomputed");
  return out.str() + spellGaps(gaps);
}

} // namespace mw
