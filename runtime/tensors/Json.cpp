// Turns the JSON parser's failures into messages.
#include "runtime/tensors/Json.h"

namespace mw {

/// Printing and copying a value recurse, so its depth is bounded before it exists.
static void limitDepth(const MappedFile &file, std::string_view text) {
  constexpr int kDeepest = 100;
  bool inString = false;
  for (size_t at = 0, depth = 0; at < text.size(); ++at) {
    if (text[at] == '"')
      inString = !inString;
    else if (inString)
      at += text[at] == '\\' ? 1 : 0;
    else if (text[at] == ']' || text[at] == '}')
      depth -= depth > 0 ? 1 : 0;
    else if ((text[at] == '[' || text[at] == '{') && ++depth > kDeepest)
      file.refuse("holds JSON that is nested more than " + std::to_string(kDeepest) + " deep");
  }
}

nlohmann::json parseJsonObject(const MappedFile &file, std::string_view text) {
  if (text.size() > size_t{256} << 20)
    file.refuse("holds more than 256 MiB of JSON");
  limitDepth(file, text);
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
  if (std::error_code ignored; !std::filesystem::exists(path, ignored))
    return std::nullopt;
  MappedFile file(path);
  return parseJsonObject(file, file.contents());
}

} // namespace mw
