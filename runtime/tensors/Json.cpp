// Turns the JSON parser's failures into messages.
#include "runtime/tensors/Json.h"

#include "support/JsonDepth.h"
#include "support/Paths.h"

namespace mw {

nlohmann::json parseJsonObject(const MappedFile &file, std::string_view text) {
  if (text.size() > size_t{256} << 20)
    file.refuse("holds more than 256 MiB of JSON");
  limitJsonDepth(text, file.path());
  try {
    nlohmann::json value = nlohmann::json::parse(text);
    if (!value.is_object())
      file.refuse(std::string("expected a JSON object, but found ") + value.type_name());
    return value;
  } catch (const nlohmann::json::exception &error) {
    constexpr size_t kLongest = 200;
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2); // The library's own code for the error.
    file.refuse("holds malformed JSON: " + std::string(reason.substr(0, kLongest)));
  }
}

std::optional<nlohmann::json> readJsonObjectIfThere(const std::filesystem::path &path) {
  if (!isPresent(path))
    return std::nullopt;
  MappedFile file(path);
  return parseJsonObject(file, file.contents());
}

} // namespace mw
