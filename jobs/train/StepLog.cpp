#include "jobs/train/StepLog.h"

#include "support/Error.h"

#include "llvm/Support/JSON.h"

namespace fs = std::filesystem;

namespace mw {

bool StepRecord::isFinite() const { return std::isfinite(loss) && std::isfinite(gradientNorm); }

/// The length of the whole lines at the start of a log that are of the first `steps` steps.
static uintmax_t lengthOfLines(const fs::path &path, int64_t steps) {
  std::ifstream log(path);
  uintmax_t length = 0;
  for (std::string line; std::getline(log, line) && !log.eof(); length += line.size() + 1) {
    llvm::StringRef rest = line;
    int64_t step = 0;
    if (!rest.consume_front(R"({"step":)") || rest.consumeInteger(10, step) || step > steps)
      break;
  }
  return length;
}

StepLog::StepLog(fs::path given, int64_t steps) : path(std::move(given)) {
  if (std::error_code error; fs::is_regular_file(path, error))
    fs::resize_file(path, lengthOfLines(path, steps), error);
  stream.open(path, std::ios::app);
  if (!stream)
    throw InputError(failure());
}

std::string toJson(const StepRecord &record) {
  std::string line;
  llvm::raw_string_ostream text(line);
  llvm::json::OStream json(text);
  auto number = [&](const char *key, double value) {
    json.attribute(key, std::isfinite(value) ? llvm::json::Value(value) : nullptr);
  };
  json.object([&] {
    json.attribute("step", record.step);
    number("loss", record.loss);
    number("gradient_norm", record.gradientNorm);
    number("learning_rate", record.rate);
    json.attribute("rows", record.rows);
    if (record.tokens)
      json.attribute("tokens", *record.tokens);
    if (record.targets)
      json.attribute("targets", *record.targets);
    if (record.expertImbalance)
      number("expert_imbalance", *record.expertImbalance);
    if (record.evalLoss) {
      number("eval_loss", *record.evalLoss);
      number("eval_perplexity", std::exp(*record.evalLoss));
    }
    number("seconds", record.seconds);
    if (record.lossScale) {
      number("loss_scale", *record.lossScale);
      json.attribute("skipped", !record.isFinite());
    }
  });
  return line;
}

void StepLog::write(const StepRecord &record) {
  if (!(stream << toJson(record) + "\n" << std::flush))
    throw RunError(failure());
}

std::string StepLog::failure() const {
  const char *reason = std::strerror(errno);
  return path.string() + ": cannot be written: " + reason;
}

} // namespace mw
