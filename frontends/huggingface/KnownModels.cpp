#include "frontends/huggingface/KnownModels.h"

#include "support/EmbeddedFile.h"

#include "llvm/ADT/StringRef.h"

#include <nlohmann/json.hpp>

namespace mw {

constexpr EmbeddedFile kKnownModels[] = {
#include "frontends/huggingface/KnownModels.inc"
};

static const nlohmann::json &knownModels() {
  static const nlohmann::json all = nlohmann::json::parse(kKnownModels[0].text);
  return all;
}

static llvm::StringRef withoutVariant(llvm::StringRef name) {
  for (const char *ending : {"-hf", "-v0.1", "-instruct", "-chat", "-it"})
    name.consume_back_insensitive(ending);
  return name;
}

const nlohmann::json *findKnownConfig(std::string_view name) {
  for (const auto &known : knownModels().items())
    for (llvm::StringRef spelling :
         {llvm::StringRef(known.key()), llvm::StringRef(known.key()).split('/').second})
      if (withoutVariant(spelling).equals_insensitive(withoutVariant(name)))
        return &known.value();
  return nullptr;
}

std::vector<std::string> knownModelNames() {
  std::vector<std::string> names;
  for (const auto &known : knownModels().items())
    names.push_back(withoutVariant(llvm::StringRef(known.key()).split('/').second).str());
  return names;
}

} // namespace mw
