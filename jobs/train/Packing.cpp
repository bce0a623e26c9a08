#include "jobs/train/Packing.h"

#include "frontends/nn/Loss.h"
#include "jobs/model/ModelFiles.h"
#include "jobs/tokenizer/Documents.h"
#include "support/Error.h"

namespace mw {

constexpr int64_t kDefaultLength = 1024;

static StoredTensor inRows(std::vector<int64_t> values, int64_t length, int64_t padding) {
  values.resize(roundUp(std::ssize(values), length), padding);
  auto owner = std::make_shared<std::vector<int64_t>>(std::move(values));
  HostTensor tensor{DType::I64,
                    {std::ssize(*owner) / length, length},
                    {owner, reinterpret_cast<std::byte *>(owner->data())}};
  return {tensor.dtype, tensor.shape, [tensor] { return tensor; }};
}

TensorFile packDocuments(const std::filesystem::path &path, const ModelOptions &model) {
  auto [maxLength, positionLimit, ropeSwitch] = readTextLimits(model);
  text::Tokenizer tokenizer = openTokenizer(model);
  std::optional<int64_t> end = readGenerationConfig(model).documentEnd;
  int64_t length =
      model.length.value_or(std::min(kDefaultLength, maxLength.value_or(kDefaultLength)));
  if (length > positionLimit.value_or(length))
    throw InputError(
        llvm::formatv("--length is {0}, but the model has {1} positions", length, *positionLimit));

  std::vector<int64_t> ids, positions, labels;
  for (const std::string &document : text::readDocuments(path)) {
    std::vector<int64_t> tokens = tokenizer.encode(document);
    if (document.empty() || tokens.empty())
      continue;
    if (end && tokens.back() != end)
      tokens.push_back(*end);
    for (int64_t position = 0; int64_t token : tokens) {
      position = ids.size() % length == 0 ? 0 : position;
      ids.push_back(token);
      labels.push_back(position == 0 ? kIgnoredLabel : token);
      positions.push_back(position++);
    }
  }
  if (ids.empty())
    throw InputError(path.string() + ": holds no text");
  return {path,
          {{"input_ids", inRows(std::move(ids), length, 0)},
           {"position_ids", inRows(std::move(positions), length, 0)},
           {"labels", inRows(std::move(labels), length, kIgnoredLabel)}}};
}

} // namespace mw
