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
  int64_t format = 0;
  bool hasFormat = fields && fields.map("format", format);
  if (hasFormat && format != kFormat)
    file.refuse(llvm::formatv("has format {0}, but this release reads only format {1}; resume with "
                              "the release that wrote it, or a later one",
                              format, kFormat));
  Progress progress;
  if (!(hasFormat && fields.map("steps", progress.steps) &&
        fields.map("updates", progress.updates) && fields.map("rows_read", progress.rowsRead) &&
        fields.map("loss_scale", progress.lossScale) &&
        fields.map("steps_at_loss_scale", progress.stepsAtLossScale) &&
        fields.map("data", progress.data) && fields.map("settings", progress.settings)))
    file.refuse("is damaged: " + llvm::toString(root.getError()));
  auto [least, most] =
      std::minmax({progress.steps, progress.updates, progress.rowsRead, progress.stepsAtLossScale});
  if (least < 0 || most > int64_t{1} << 62 || !(progress.lossScale > 0))
    file.refuse("is damaged: a count or the loss scale is out of range");
  return progress;
}

} // namespace mw
