// The data of training or evaluation, as an endless sequence of rows.
#pragma once

#include "jobs/model/Model.h"

namespace mw {

/// The sequence goes through all rows of the file in each epoch, and a batch may span two epochs.
/// It depends on nothing but the file and the seed, so a position in it is all that a resumed run
/// needs.
class DataLoader {
public:
  /// Reads the model's inputs, in batches of the shapes of `specs`. Without a seed, each epoch is
  /// in the file's order. Throws an InputError.
  DataLoader(const Model &model, std::vector<TensorSpec> specs,
             std::optional<uint64_t> shuffleSeed);

  int64_t rowCount() const { return count; }

  /// The batch that starts at `position`, for each of the step's inputs.
  std::vector<HostTensor> batchAt(int64_t position);

  /// Identifies the data, however it is stored: "32 rows of 64 tokens, hash 8f3c...".
  std::string fingerprint() const;

private:
  int64_t rowAt(int64_t position);
  /// Converts a row of an input to the type that the step takes.
  void copyRow(size_t input, int64_t row, std::byte *target) const;

  /// Of a step's rows.
  std::vector<TensorSpec> specs;
  /// The rows are in one of these two.
  std::vector<HostTensor> tensors;
  std::shared_ptr<const text::Corpus> corpus;
  int64_t count = 0;
  std::optional<uint64_t> seed;

  int64_t epoch = -1;
  std::vector<int64_t> order;
};

} // namespace mw
