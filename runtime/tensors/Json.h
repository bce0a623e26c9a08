// The JSON in a checkpoint's files: headers, the index and the configuration.
#pragma once

#include "runtime/tensors/MappedFile.h"

#include <nlohmann/json.hpp>

#include <optional>

namespace mw {

/// Parses `text`, which is all or a part of `file`. A byte order mark is skipped. Throws an
/// InputError unless it is an object.
nlohmann::json parseJsonObject(const MappedFile &file, std::string_view text);

/// Nothing if there is no such file. Throws an InputError unless it holds an object.
std::optional<nlohmann::json> readJsonObjectIfThere(const std::filesystem::path &path);

} // namespace mw
