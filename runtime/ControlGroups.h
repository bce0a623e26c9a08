// Reads the files in which Linux states a process's limits.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace mw {

/// The folders of this process's control groups for `controller`, and of all their ancestors, in
/// both versions of the interface. Some may not exist. `root` stands for "/".
std::vector<std::filesystem::path> controlGroupFolders(const std::filesystem::path &root,
                                                       const std::string &controller);

/// The number after the word `key` in a file, or with no key the one that opens it. Nothing if
/// there is no such file or number, or if it means "no limit" as "max" and -1 do.
std::optional<int64_t> readFigure(const std::filesystem::path &file, std::string_view key = {});

} // namespace mw
