#include "jobs/train/CheckpointFolder.h"

#include "runtime/tensors/AdapterFiles.h"
#include "support/Error.h"
#include "support/Paths.h"

#include <dirent.h>
#include <sys/file.h>

namespace fs = std::filesystem;

namespace mw {

constexpr const char *kStepField = "meshwright_step";

CheckpointFolder::CheckpointFolder(fs::path path, std::vector<CompanionFile> companions,
                                   bool isAdapter, bool resume)
    : root(std::move(path)), isAdapter(isAdapter), companions(std::move(companions)) {
  // The other processes read the folder only after the first has validated it.
  if (writes) {
    claim(resume);
    lock();
  }
  Processes::job().allGather("", "opening the checkpoint");
  readSavedStep(resume);
  if (saved)
    requireSameModel();
  if (writes)
    for (const fs::path &folder : {root, stateFolder()})
      AtomicFile::removeLeftovers(folder);
}

CheckpointFolder::~CheckpointFolder() {
  std::error_code ignored;
  if (madeState && entriesOf(root).size() == 1 && fs::remove(stateFolder(), ignored) && madeRoot)
    fs::remove(root, ignored);
}

fs::path CheckpointFolder::weightsFileOf(bool ofAdapter) const {
  return root / (ofAdapter ? peft::kWeightsFile : "model.safetensors");
}

fs::path CheckpointFolder::fileOf(int64_t step, const char *extension) const {
  return stateFolder() / ("step-" + std::to_string(step) + extension);
}

void CheckpointFolder::refuse(const std::string &reason) const {
  throw InputError(root.string() + ": " + reason);
}

/// The folder of state is made first of all, and marks its parent as a training run's.
void CheckpointFolder::claim(bool resume) {
  std::error_code error;
  if (root.empty())
    throw InputError("-o needs the name of a folder");
  if (isFolder(stateFolder()))
    return;
  if (resume)
    refuse("no training run has saved here, so there is nothing to resume; drop --resume to begin");
  if (!entriesOf(root).empty())
    refuse("holds files that training did not write; name a new or an empty folder");
  madeRoot = !isListed(root);
  madeState = fs::create_directories(stateFolder(), error);
  if (error)
    refuse("cannot be made: " + error.message());
}

/// The system releases the lock when the process ends for any reason. Some file systems have no
/// locks.
void CheckpointFolder::lock() {
  DIR *folder = ::opendir(stateFolder().c_str());
  if (!folder || ::access(root.c_str(), W_OK) != 0)
    refuse(std::string("cannot be written: ") + std::strerror(errno));
  lockHolder.reset(folder, ::closedir);
  if (::flock(::dirfd(folder), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    refuse("another training run is using this folder");
}

void CheckpointFolder::readSavedStep(bool resume) {
  if (isListed(weightsFileOf(!isAdapter)))
    refuse(isAdapter ? "holds a whole model, and this run trains an adapter; name another folder"
                     : "holds an adapter; resume with the options for LoRA that the run began "
                       "with, or name another folder");
  if (!isListed(weightsFile()))
    return;
  if (!resume)
    refuse("already holds a checkpoint; pass --resume to go on from it, or name another folder");
  MappedFile weights(weightsFile());
  if (StringRef(readMetadata(weights)[kStepField]).getAsInteger(10, saved.emplace()))
    weights.refuse("was not written by training, so no optimizer state belongs to it; to train "
                   "from these weights, start a run from this folder and name a new one with -o");
}

void CheckpointFolder::requireSameModel() const {
  for (const auto &[name, contents, definesModel] : companions)
    if (definesModel && MappedFile(root / name).contents() != contents)
      refuse("its " + name +
             " differs from the model's; resume with the model that the run began with");
}

/// Removes the files of earlier saves, and of an interrupted one.
void CheckpointFolder::removeOtherSteps() const {
  for (const fs::path &file : entriesOf(stateFolder())) {
    bool isCurrent = saved && (file == recordFile(*saved) || file == stateFile(*saved));
    if (std::error_code ignored; !isCurrent && file.filename().string().starts_with("step-"))
      fs::remove(file, ignored);
  }
}

void CheckpointFolder::save(int64_t step, std::string_view record, const Writer &state,
                            const Writer &weights) {
  if (!writes) {
    // The other processes only send their shards to the first.
    for (const Writer *writer : {&state, &weights}) {
      AtomicFile nowhere(Processes::job().outputPath(root));
      (*writer)(nowhere, {});
    }
    saved = step;
    return;
  }
  removeOtherSteps();
  try {
    writeFile(recordFile(step), record);
    Metadata metadata{{kStepField, std::to_string(step)}};
    AtomicFile stateTarget(stateFile(step)), weightsTarget(weightsFile());
    state(stateTarget, metadata);
    if (!saved)
      for (const CompanionFile &file : companions)
        writeFile(root / file.name, file.contents);
    weights(weightsTarget, metadata);
  } catch (const std::runtime_error &error) {
    removeOtherSteps();
    throw RunError(llvm::formatv(
        "step {0} is not saved: {1}{2}", step, error.what(),
        saved ? "; the checkpoint is still that of step " + std::to_string(*saved) : ""));
  }
  saved = step;
  removeOtherSteps();
}

} // namespace mw
