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

void adoptStoredNames(func::FuncOp function, const Checkpoint &checkpoint) {
  for (auto [index, spec] : llvm::enumerate(getArgumentSpecs(function))) {
    WeightName name(spec.name);
    std::string first = name.tensorAt(Shape(name.stackRank()));
    std::optional<std::string> stored = spec.isWeight() ? checkpoint.resolve(first) : std::nullopt;
    if (!stored)
      continue;
    // The two differ only in a prefix, which ends before the layer's number.
    auto [ownEnd, storedEnd] =
        std::mismatch(first.rbegin(), first.rend(), stored->rbegin(), stored->rend());
    std::string renamed =
        std::string(stored->begin(), storedEnd.base()) + spec.name.substr(first.rend() - ownEnd);
    function.setArgAttr(index, kNameAttr, StringAttr::get(function.getContext(), renamed));
  }
}

} // namespace mw
