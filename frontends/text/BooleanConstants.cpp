#include "frontends/text/BooleanConstants.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

namespace mw {

using llvm::StringRef;

/// The number of elements, if what follows a hex string is like `"> : tensor<4x32xi1>`.
static std::optional<uint64_t> countBooleans(StringRef rest) {
  for (StringRef token : {"\"", ">", ":", "tensor", "<"})
    if (rest = rest.ltrim(); !rest.consume_front(token))
      return std::nullopt;
  uint64_t count = 1;
  for (uint64_t size = 0; !rest.consumeInteger(10, size) && rest.consume_front("x");)
    count = llvm::SaturatingMultiply(count, size);
  return rest.starts_with("i1>") ? std::optional(count) : std::nullopt;
}

/// The bytes with a bit for each boolean, if they have a byte for each, or one that stands for all.
static std::optional<std::string> packBits(StringRef bytes, uint64_t count) {
  if (bytes.find_first_not_of(StringRef("\0\1", 2)) != StringRef::npos)
    return std::nullopt;
  if (count > 8 && bytes == "\1")
    return "\xFF";
  if (count < 2 || bytes.size() != count)
    return std::nullopt;
  std::string packed(llvm::divideCeil(count, 8), '\0');
  for (size_t index = 0; index < count; ++index)
    packed[index / 8] = static_cast<char>(packed[index / 8] | bytes[index] << index % 8);
  return packed;
}

std::optional<std::string> packBooleanConstants(StringRef text) {
  constexpr StringRef kOpening = "dense<\"0x";
  std::optional<std::string> converted;
  for (size_t at = 0; (at = text.find(kOpening, at)) != StringRef::npos;) {
    at += kOpening.size();
    StringRef hex = text.slice(at, text.find('"', at));
    std::optional<uint64_t> count = countBooleans(text.substr(at + hex.size()));
    std::string bytes;
    if (!count || hex.size() % 2 != 0 || !llvm::tryGetFromHex(hex, bytes))
      continue;
    if (std::optional<std::string> packed = packBits(bytes, *count)) {
      std::string replacement = llvm::toHex(*packed) + '"';
      replacement.resize(hex.size() + 1, ' ');
      if (!converted)
        converted = text.str();
      converted->replace(at, replacement.size(), replacement);
    }
  }
  return converted;
}

} // namespace mw
