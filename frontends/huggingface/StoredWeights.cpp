#include "frontends/huggingface/StoredWeights.h"

#include "frontends/families/Families.h"
#include "ir/Program.h"
#include "runtime/tensors/WeightName.h"

#include <cstring>

namespace mw {

static bool haveSameValues(const StoredTensor &first, const StoredTensor &second) {
  if (first.shape != second.shape)
    return false;
  DType common = first.dtype == second.dtype ? first.dtype : DType::F64;
  HostTensor one = first.read().as(common), other = second.read().as(common);
  return std::memcmp(one.data.get(), other.data.get(), one.bytes()) == 0;
}

void resolveTiedEmbeddings(LanguageModel &model, const Checkpoint &checkpoint) {
  const StoredTensor *table = checkpoint.find(model.embedding.tokens + ".weight");
  const StoredTensor *head = checkpoint.find(model.head.name + ".weight");
  if (!model.head.isTied || !head)
    return;
  if (table)
    model.head.isTied = haveSameValues(*table, *head);
  else
    model.embedding.tokens = model.head.name;
}

static std::optional<DType> readDeclaredType(const Config &config) {
  const char *key = config.has("dtype") ? "dtype" : "torch_dtype";
  std::string spelling = config.text(key).value_or("auto");
  StringRef name = spelling;
  name.consume_front("torch.");
  if (name == "auto")
    return std::nullopt;
  std::optional<DType> dtype = parseDType(name);
  if (!dtype || !isFloat(*dtype))
    config.refuse(key, "is '" + spelling + "', which is not a supported float type; pass --dtype");
  return dtype;
}

DType findStoredType(const Config &config, const LanguageModel &model,
                     const Checkpoint *checkpoint) {
  const StoredTensor *table =
      checkpoint ? checkpoint->find(model.embedding.tokens + ".weight") : nullptr;
  if (table && isFloat(table->dtype))
    return table->dtype;
  if (std::optional<DType> dtype = readDeclaredType(config))
    return *dtype;
  return readDeclaredType(findTextConfig(config)).value_or(DType::F32);
}

Narrowing readNarrowing(const Config &config) {
  std::optional<Config> settings = config.section("quantization_config");
  if (!settings)
    settings = findTextConfig(config).section("quantization_config");
  if (!settings)
    return {};
  Narrowing narrowing{
      choose<NarrowFormat>({{"fp8", NarrowFormat::Fp8}, {"mxfp4", NarrowFormat::Mxfp4}},
                           settings->text("quant_method").value_or(""), *settings, "quant_method")};
  if (narrowing.stored == NarrowFormat::Mxfp4)
    return narrowing;
  if (settings->text("fmt").value_or("e4m3") != "e4m3")
    settings->refuse("fmt", "must be e4m3");
  std::vector<int64_t> block = settings->integers("weight_block_size");
  if (settings->isNull("weight_block_size") ||
      (!block.empty() && (block.size() != 2 || std::min(block[0], block[1]) < 1)))
    settings->refuse("weight_block_size", "must be the rows and the columns of a block");
  if (!block.empty())
    std::tie(narrowing.blockRows, narrowing.blockColumns) = std::pair(block[0], block[1]);
  return narrowing;
}

std::string storedNameOf(const std::string &weight, const Checkpoint &checkpoint) {
  WeightName name(weight);
  std::string first = name.tensorAt(Shape(name.stackRank()));
  std::optional<std::string> stored = checkpoint.resolve(first);
  if (!stored)
    return weight;
  // The two differ only in a prefix, which ends before the layer's number.
  auto [ownEnd, storedEnd] =
      std::mismatch(first.rbegin(), first.rend(), stored->rbegin(), stored->rend());
  return std::string(stored->begin(), storedEnd.base()) + weight.substr(first.rend() - ownEnd);
}

void adoptStoredNames(func::FuncOp function, const Checkpoint &checkpoint) {
  for (auto [index, spec] : llvm::enumerate(getArgumentSpecs(function)))
    if (spec.isWeight())
      function.setArgAttr(
          index, kNameAttr,
          StringAttr::get(function.getContext(), storedNameOf(spec.name, checkpoint)));
}

} // namespace mw
