#include "jobs/train/Companions.h"

#include "ir/Program.h"
#include "runtime/tensors/AdapterFiles.h"

namespace mw {

std::vector<CompanionFile> companionsOfCheckpoint(const TrainingStep &step) {
  const ModelOptions &model = step.model().modelOptions();
  std::vector<CompanionFile> files = readCompanionFiles(model);
  if (!model.hasAdapter())
    return files;
  std::erase_if(files, std::mem_fn(&CompanionFile::definesModel));
  std::error_code ignored;
  std::string base = std::filesystem::is_directory(model.model, ignored)
                         ? std::filesystem::canonical(model.model).string()
                         : model.model;
  files.push_back({peft::kConfigFile,
                   model.adapter
                       ? std::string(MappedFile(*model.adapter / peft::kConfigFile).contents())
                       : printAdapterConfig(model.lora, base,
                                            getArgumentSpecs(getEntry(step.model().module()))),
                   /*definesModel=*/true});
  return files;
}

} // namespace mw
