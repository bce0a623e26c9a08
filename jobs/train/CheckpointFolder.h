// The folder in which a training run keeps its checkpoint.
//
//   config.json, tokenizer.json, ...         as they are in the model's folder
//   model.safetensors                        its header names the step
//   meshwright-state/step-100.json           the record of the run
//   meshwright-state/step-100.safetensors    the optimizer's tensors
//
// An adapter has PEFT's files in place of config.json and model.safetensors.
//
// A save writes the new step's state beside the old, and then renames the new weights into place.
// That one rename replaces the checkpoint, so weights and state always belong together.
#pragma once

#include "jobs/model/ModelFiles.h"
#include "runtime/network/Processes.h"
#include "runtime/tensors/Safetensors.h"

namespace mw {

class CheckpointFolder {
public:
  /// Locks the folder, and creates it if necessary. Throws an InputError if it holds
  /// somebody else's files, or a checkpoint that is not to be resumed or is of a model with other
  /// `companions`.
  CheckpointFolder(std::filesystem::path path, std::vector<CompanionFile> companions,
                   bool isAdapter, bool resume);
  CheckpointFolder(const CheckpointFolder &) = delete;
  CheckpointFolder &operator=(const CheckpointFolder &) = delete;
  /// Leaves nothing behind if nothing was written.
  ~CheckpointFolder();

  const std::filesystem::path &path() const { return root; }
  /// The step of the checkpoint, if there is one.
  std::optional<int64_t> savedStep() const { return saved; }

  std::filesystem::path weightsFile() const { return weightsFileOf(isAdapter); }
  std::filesystem::path recordFile(int64_t step) const { return fileOf(step, ".json"); }
  std::filesystem::path stateFile(int64_t step) const { return fileOf(step, ".safetensors"); }

  /// Writes tensors to a file, with the given header fields, and commits it.
  using Writer = std::function<void(AtomicFile &, const Metadata &)>;

  /// `step` is later than the saved one. Throws a RunError, and then the last checkpoint is intact.
  void save(int64_t step, std::string_view record, const Writer &state, const Writer &weights);

private:
  std::filesystem::path weightsFileOf(bool ofAdapter) const;
  std::filesystem::path stateFolder() const { return root / "meshwright-state"; }
  std::filesystem::path fileOf(int64_t step, const char *extension) const;
  [[noreturn]] void refuse(const std::string &reason) const;

  void claim(bool resume);
  void readSavedStep(bool resume);
  void requireSameModel() const;
  void lock();
  void removeOtherSteps() const;

  std::filesystem::path root;
  bool isAdapter;
  /// All processes of a job read the folder, and the first writes to it.
  bool writes = Processes::job().isFirst();
  std::vector<CompanionFile> companions;
  std::optional<int64_t> saved;
  /// Whether this run made the folder, and the folder of state in it.
  bool madeRoot = false, madeState = false;
  std::shared_ptr<void> lockHolder;
};

} // namespace mw
