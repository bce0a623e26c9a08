// Reads the texts of a file.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace mw::text {

/// A file that ends in `.jsonl` or `.ndjson` has a text on each line: a string, or an object with
/// one under "text" or "prompt". Any other file is one text. A byte order mark is left out, and
/// outside JSON strings a CRLF is a line feed. Throws an InputError.
std::vector<std::string> readDocuments(const std::filesystem::path &path);

} // namespace mw::text
