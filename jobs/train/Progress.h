// A checkpoint's record of its run: everything except the tensors.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace mw {

struct Progress {
  /// The steps taken, and those of them that were not skipped.
  int64_t steps = 0, updates = 0;
  int64_t rowsRead = 0;
  double lossScale = 1;
  /// The steps since the loss scale last changed.
  int64_t stepsAtLossScale = 0;

  /// The fingerprint of the rows.
  std::string data;
  /// The options that shape the result, by their flags: {"--lr", "0.001"}.
  std::map<std::string, std::string> settings;

  /// As JSON, with the version of the checkpoint's format.
  std::string print() const;
  /// Throws an InputError.
  static Progress read(const std::filesystem::path &file);
};

} // namespace mw
