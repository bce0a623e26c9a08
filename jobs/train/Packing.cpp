#include "jobs/train/Packing.h"

#include "frontends/huggingface/Loss.h"
#include "frontends/huggingface/TokenFacts.h"
#include "jobs/tokenizer/Documents.h"
#include "jobs/tokenizer/Tokenizer.h"
#include "support/Error.h"

namespace mw {

static StoredTensor inRows(std::vector<int64_t> values, int64_t length, int64_t padding) {
  values.resize(roundUp(std::ssize(values), length), padding);
  auto owner = std::make_shared<std::vector<int64_t>>(std::move(values));
  HostTensor tensor{DType::I64,
                    {std::ssize(*owner) / length, length},
                    {owner, reinterpret_cast<std::byte *>(owner->data())}};
  return {tensor.dtype, tensor.shape, [tensor] { return tensor; }};
}

TensorFile packDocuments(const std::filesystem::path &path, const ModelOptions &model) {
  std::filesystem::path folder = requireModelFolder(model, "training");
  TokenFacts facts = readTokenFacts(folder);
  auto tokenizer = text::Tokenizer::open(folder);
  int64_t length = model.length.value_or(std::min<int64_t>(1024, facts.maxLength));
  if (length > facts.positionLimit.value_or(length))
    throw InputError(llvm::formatv("--length is {0}, but the model has {1} positions", length,
                                   *facts.positionLimit));

  std::vector<int64_t> ids, positions, labels;
  for (const std::string &document : text::readDocuments(path)) {
    std::vector<int64_t> tokens = tokenizer.encode(document);
    if (document.empty() || tokens.empty())
      continue;
    if (!facts.endTokens.empty() && tokens.back() != facts.endTokens.front())
      tokens.push_back(facts.endTokens.front());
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
