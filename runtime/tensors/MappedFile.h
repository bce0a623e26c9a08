// A file's bytes, mapped into memory for reading.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

namespace mw {

/// Copies share the mapping.
class MappedFile {
public:
  /// Takes a regular file, or a pipe, which is read to its end. Throws an InputError otherwise.
  explicit MappedFile(std::filesystem::path path);

  const std::filesystem::path &path() const { return name; }
  std::string_view contents() const { return {mapping.get(), size}; }

  /// Keeps the mapping alive. Its pages stop being resident when the last copy goes.
  std::shared_ptr<std::byte> share(size_t offset, size_t bytes) const;

  /// Throws an InputError that names the file.
  [[noreturn]] void refuse(const std::string &reason) const;

private:
  std::filesystem::path name;
  std::shared_ptr<char> mapping;
  size_t size = 0;
};

} // namespace mw
