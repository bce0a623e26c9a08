// What happens to text before its pairs are merged: the `normalizer` and the `pre_tokenizer` of a
// tokenizer.json.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace mw::text {

/// These two throw an InputError for a step that is not supported. Null does nothing.
using Normaliser = std::function<std::string(std::string)>;
Normaliser readNormaliser(const nlohmann::json &step);

/// Splits words into smaller ones. `opensText` says whether the first stands at the very beginning.
using Words = std::vector<std::string>;
using Splitter = std::function<Words(const Words &, bool opensText)>;
Splitter readSplitter(const nlohmann::json &step);

/// Byte-level vocabularies spell each byte as a printable character. Nothing if `token` is not so.
std::optional<std::string> bytesOfToken(std::string_view token);

std::string replaceAll(std::string_view text, std::string_view old, std::string_view replacement);

} // namespace mw::text
