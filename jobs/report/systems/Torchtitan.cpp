// The flags are the fields of torchtitan's JobConfig. It takes the experts' devices out of those
// that shard the data, and always shards weights over the context's too.
#include "jobs/report/systems/OtherSystems.h"

#include <sstream>

namespace mw {

std::string spellForTorchtitan(const Recipe &recipe) {
  if (!recipe.trains())
    return spellGaps({"anything but training a language model"});
  const Report &report = recipe.report;
  std::vector<std::string> gaps = recipe.gapsInPyTorch();
  std::ostringstream out;
  auto flag = [&](const char *name, const auto &value) {
    out << "  --" << name << " " << value << "\n";
  };
  flag("parallelism.data_parallel_replicate_degree", recipe.dp);
  flag("parallelism.data_parallel_shard_degree", recipe.fsdp * recipe.ep);
  for (auto [name, size] : {std::pair("parallelism.tensor_parallel_degree", recipe.tp),
                            {"parallelism.context_parallel_degree", recipe.sp},
                            {"parallelism.expert_parallel_degree", recipe.ep},
                            {"parallelism.pipeline_parallel_degree", recipe.pp}})
    if (size > 1)
      flag(name, size);
  if (recipe.ep > 1 && recipe.tp > 1)
    flag("parallelism.expert_tensor_parallel_degree", recipe.tp);
  if (recipe.pp > 1) {
    flag("parallelism.pipeline_parallel_schedule",
         recipe.pipeline.rounds > 1 ? "Interleaved1F1B" : "1F1B");
    flag("parallelism.pipeline_parallel_microbatch_size", recipe.localRows());
  }
  if (recipe.pipeline.rounds > 2)
    gaps.emplace_back("more than two chunks on a stage, short of listing each chunk's modules");
  if (recipe.attention == "ring" || recipe.attention == "all-gather")
    flag("parallelism.context_parallel_rotate_method",
         recipe.attention == "ring" ? "alltoall" : "allgather");
  else if (!recipe.attention.empty())
    gaps.push_back(recipe.attention + " attention");

  flag("training.global_batch_size", report.batch.rows);
  flag("training.local_batch_size", recipe.localRows() * (recipe.pp > 1 ? recipe.microBatches : 1));
  flag("training.seq_len", report.batch.length);
  flag("activation_checkpoint.mode", report.remat == "none" ? "none" : "full");
  if (report.remat != "none" && report.remat != "full")
    gaps.push_back("--remat " + report.remat + ", so whole layers are recomputed");
  return out.str() + spellGaps(gaps);
}

} // namespace mw
