#include "support/JsonDepth.h"

#include "support/Error.h"

namespace mw {

void limitJsonDepth(size_t depth, const std::string &source) {
  constexpr size_t kDeepest = 100;
  if (depth > kDeepest)
    throw InputError(source + ": holds JSON that is nested more than " + std::to_string(kDeepest) +
                     " deep");
}

void limitJsonDepth(std::string_view text, const std::string &source) {
  bool inString = false;
  for (size_t at = 0, depth = 0; at < text.size(); ++at) {
    if (text[at] == '"')
      inString = !inString;
    else if (inString)
      at += text[at] == '\\' ? 1 : 0;
    else if (text[at] == ']' || text[at] == '}')
      depth -= depth > 0 ? 1 : 0;
    else if (text[at] == '[' || text[at] == '{')
      limitJsonDepth(++depth, source);
  }
}

} // namespace mw
