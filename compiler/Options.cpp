#include "compiler/Options.h"

#include "compiler/HostMachine.h"
#include "machine/MachineFile.h"
#include "passes/Pipelines.h"
#include "runtime/network/Processes.h"
#include "runtime/tensors/MappedFile.h"
#include "support/Error.h"
#include "support/Spelling.h"

namespace mw {

Machine machineNamed(const std::string &name, int threads,
                     const std::optional<CacheOptions> &cache) {
  if (lowercase(trim(name)) != "host")
    return findMachine(name);
  if (Processes::job().size() > 1)
    throw InputError("--machine host: each process would measure other figures; give all the file "
                     "that `meshwright machine host` prints");
  return measureHost(threads, cache);
}

std::optional<AttentionForm> CompileOptions::readAttention(const Setting &setting) {
  return setting.choiceOrAuto<AttentionForm>(kAttentionForms);
}

std::optional<ExpertForm> CompileOptions::readExperts(const Setting &setting) {
  return setting.choiceOrAuto<ExpertForm>(kExpertForms);
}

int64_t CompileOptions::defaultTokenBlock() const {
  return target == Backend::Cuda || machine.hasOwnLinks() ? 4 * kDefaultTokenBlock
                                                          : kDefaultTokenBlock;
}

std::optional<int64_t> CompileOptions::readTokenBlock(const Setting &setting) {
  if (setting.word() == "auto")
    return std::nullopt;
  return setting.word() == "none" ? 0 : setting.count();
}

std::optional<Recomputation> CompileOptions::readRemat(const Setting &setting) {
  return setting.choiceOrAuto<Recomputation>(kRecomputations);
}

int64_t CompileOptions::readInterleave(const Setting &setting) {
  if (setting.count() > Split::kMostRounds)
    throw InputError("--interleave is at most " + std::to_string(Split::kMostRounds));
  return setting.count();
}

Backend CompileOptions::readTarget(const Setting &setting) {
  return setting.choiceOf<Backend>(kBackends);
}

CollectiveMode CompileOptions::readCollectives(const Setting &setting) {
  return setting.choiceOf<CollectiveMode>(kCollectiveModes);
}

std::optional<CollectiveMode> CompileOptions::gpuCollectives() const {
  return target == Backend::Cuda ? std::optional(collectives.value_or(CollectiveMode::Native))
                                 : std::nullopt;
}

Machine CompileOptions::pricedMachine() const {
  Machine priced = machine;
  if (machine.hasOwnLinks())
    priced.collectives = collectives ? collectives : gpuCollectives();
  return priced;
}

std::string CompileOptions::readTilings(const Setting &setting) {
  return std::string(MappedFile(setting.text()).contents());
}

} // namespace mw
