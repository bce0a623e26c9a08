// An executable as one file. Its numbers are little-endian:
//
//   8 bytes   "\x89MWX\r\n\x1a\n"
//   u32       the format
//   u32       a CRC-32 of all that follows it
//   u64, u64  the lengths of the manifest and of the code, which come next
#pragma once

#include "runtime/Executable.h"

#include <filesystem>

namespace mw {

/// Every later release reads all earlier formats.
constexpr uint32_t kExecutableFormat = 1;

struct ExecutableFile {
  Executable executable;
  /// As `explain --json` prints it.
  std::string report;

  /// Whether the file is called, or begins, like an executable.
  static bool isAt(const std::filesystem::path &path);
  /// Throws an InputError.
  static ExecutableFile read(const std::filesystem::path &path);
};

std::string encodeExecutable(const Executable &executable, const std::string &report = "");

/// Tells this program from any other that processes might mistake for it.
uint32_t fingerprintOf(const Executable &executable);

} // namespace mw
