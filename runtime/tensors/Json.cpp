// Turns the JSON parser's failures into messages.
#include "runtime/tensors/Json.h"

namespace mw {

nlohmann::json parseJsonObject(const MappedFile &file, std::string_view text) {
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

} // namespace mw
