// What each step did, and the file that has a line of JSON for each.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace mw {

struct StepRecord {
  /// From 1.
  int64_t step;
  /// Both from before the update, and the norm from before clipping.
  double loss, gradientNorm;
  double rate;
  int64_t rows;
  /// All tokens of the batch, if it is of tokens, and how many terms the loss has, if it says.
  std::optional<int64_t> tokens, targets;
  double seconds;
  int64_t peakBytes;
  /// Only under loss scaling, which skips a step that is not finite.
  std::optional<double> lossScale;
  /// The busiest expert's load in any layer, over that layer's mean.
  std::optional<double> expertImbalance;
  /// On the validation rows, after the update.
  std::optional<double> evalLoss;

  bool isFinite() const;
};

std::string toJson(const StepRecord &record);

class StepLog {
public:
  /// Keeps the lines of the first `steps` steps, so that a resumed run repeats none. Throws an
  /// InputError.
  StepLog(std::filesystem::path path, int64_t steps);

  /// The line is in the file when this returns. Throws a RunError.
  void write(const StepRecord &record);

private:
  std::string failure() const;

  std::filesystem::path path;
  std::ofstream stream;
};

} // namespace mw
