// Asks the file system what a path is. None of these throws: what cannot be reached is absent.
#pragma once

#include <filesystem>
#include <vector>

namespace mw {

/// These three follow links.
bool isPresent(const std::filesystem::path &path);
bool isFolder(const std::filesystem::path &path);
bool isRegularFile(const std::filesystem::path &path);

/// A broken link counts too, so that opening it reports the fault.
bool isListed(const std::filesystem::path &path);

std::vector<std::filesystem::path> entriesOf(const std::filesystem::path &folder);

} // namespace mw
