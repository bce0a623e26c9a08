// Reads a file of training text a record at a time, however large it is.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace mw::text {

struct Record {
  /// JSON, or a part of a file that is one document.
  std::string contents;
  bool isJson = true;
  /// A part that does not open its document repeats the last letter of the one before, which ends a
  /// word.
  bool opens = true, closes = true;
  /// "line", "record" or "row", and its number from 1.
  const char *unit = "line";
  int64_t number = 1;
};

/// The name says the format: .json for JSON Lines or one array, .jsonl or .ndjson for JSON Lines,
/// and .parquet. Any other file is one document. All but Parquet may be compressed by gzip. Throws
/// an InputError.
void forEachRecord(const std::filesystem::path &path, const std::function<void(Record)> &visit);

} // namespace mw::text
