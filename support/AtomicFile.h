// An output file that appears whole or not at all.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace mw {

/// Bytes go to a file without a name, which `commit` puts in the target's place. Until then the
/// target is untouched, and nothing is left behind, even by a killed process where the file system
/// has unnamed files. A link is followed. A pipe, a device or `/dev/stdout` is written in place.
class AtomicFile {
public:
  /// Throws an InputError if `path` cannot be written, so open it before long work.
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  /// These throw a RunError if the system refuses, as when the disk is full.
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Once this returns, the file also outlasts a loss of power.
  void commit();

  /// Removes what killed processes have left in `folder`, in which no other process is writing.
  static void removeLeftovers(const std::filesystem::path &folder);

private:
  int openTarget();
  int openTemporary();
  bool replaceTarget();
  std::string failure() const;

  std::filesystem::path path;
  /// The file to replace. Empty when writing in place.
  std::filesystem::path target;
  /// The name that the bytes have meanwhile, if any.
  std::filesystem::path temporary;
  int descriptor = -1;
};

/// Opens an `AtomicFile`, writes it and commits it.
void writeFile(const std::filesystem::path &path, std::string_view contents);

} // namespace mw
