#include "jobs/train/Progress.h"

#include "runtime/tensors/MappedFile.h"
#include "support/JsonDepth.h"

#include "llvm/Support/JSON.h"

namespace json = llvm::json;

namespace mw {

/// Of the whole checkpoint. Every later release reads all earlier formats.
constexpr int64_t kFormat = 1;

std::string Progress::print() const {
  json::Object flags;
  for (const auto &[flag, value] : settings)
    flags[flag] = value;
  json::Value record = json::Object{{"format", kFormat},
                                    {"steps", steps},
                                    {"updates", updates},
                                    {"rows_read", rowsRead},
                                    {"loss_scale", lossScale},
                                    {"steps_at_loss_scale", stepsAtLossScale},
                                    {"data", data},
                                    {"settings", std::move(flags)}};
  return llvm::formatv("{0:2}\n", record);
}

Progress Progress::read(const std::filesystem::path &path) {
  MappedFile file(path);
  limitJsonDepth(file.contents(), path);
  llvm::Expected<json::Value> record = json::parse(file.contents());
  if (!record)
    file.refuse("holds malformed JSON: " + llvm::toString(record.takeError()));

  json::Path::Root root("the record");
  json::ObjectMapper fields(*record, root);
  auto readCount = [&](llvm::StringLiteral key, int64_t &count) {
    // The range comes first, since LLVM's conversion of 2^63 to an integer is undefined.
    std::optional<double> number = record->getAsObject()->getNumber(key);
    if (number && (*number < 0 || *number > 0x1p62))
      file.refuse(llvm::formatv("is damaged: '{0}' is out of range", key));
    return fields.map(key, count);
  };
  int64_t format = 0;
  bool hasFormat = fields && readCount("format", format);
  if (hasFormat && format != kFormat)
    file.refuse(llvm::formatv("has format {0}, but this release reads only format {1}; resume with "
                              "the release that wrote it, or a later one",
                              format, kFormat));
  Progress progress;
  if (!(hasFormat && readCount("steps", progress.steps) && readCount("updates", progress.updates) &&
        readCount("rows_read", progress.rowsRead) && fields.map("loss_scale", progress.lossScale) &&
        readCount("steps_at_loss_scale", progress.stepsAtLossScale) &&
        fields.map("data", progress.data) && fields.map("settings", progress.settings)))
    file.refuse("is damaged: " + llvm::toString(root.getError()));
  if (!(progress.lossScale > 0))
    file.refuse("is damaged: 'loss_scale' is out of range");
  return progress;
}

} // namespace mw
