#include "jobs/train/Companions.h"

#include "ir/Program.h"
#include "runtime/tensors/AdapterFiles.h"
#include "support/Paths.h"

namespace mw {

std::vector<CompanionFile> companionsOfCheckpoint(const TrainingStep &step) {
  const ModelOptions &model = step.model().modelOptions();
  std::vector<CompanionFile> files = readCompanionFiles(model);
  if (!model.hasAdapter())
    return files;
  std::erase_if(files, std::mem_fn(&CompanionFile::definesModel));
  std::string base =
      isFolder(model.model) ? std::filesystem::canonical(model.model).string() : model.model;
  files.push_back({peft::kConfigFile,
                   model.adapter
                       ? std::string(MappedFile(*model.adapter / peft::kConfigFile).contents())
                       : printAdapterConfig(model.lora, base,
                                            getArgumentSpecs(getEntry(step.model().module()))),
                   /*definesModel=*/true});
  return files;
}

} // namespace mw
