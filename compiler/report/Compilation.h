// A compiled program with its report, and the file that holds both.
#pragma once

#include "compiler/report/Report.h"

#include <filesystem>

namespace mw {

struct Compilation {
  Executable executable;
  Report report;
};

/// The contents of an executable file. What depends on the compiling machine is left out.
std::string encodeCompilation(const Compilation &compilation);

/// The report's peak is adjusted to `threads`. Throws an InputError.
Compilation readCompilation(const std::filesystem::path &path, int threads = 0);

} // namespace mw
