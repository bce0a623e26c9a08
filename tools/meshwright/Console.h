// Results go to standard output, and messages to standard error.
#pragma once

#include "support/Error.h"

#include <iostream>
#include <vector>

namespace mw {

enum ExitStatus : uint8_t { Done = 0, Failed = 1, BadInput = 2, Signalled = 128 };

inline void print(const std::string &text) {
  if (!(std::cout << text << std::flush))
    throw RunError("cannot write to standard output");
}

inline void warn(const std::vector<std::string> &notes) {
  for (const std::string &note : notes)
    std::cerr << "meshwright: note: " << note << "\n";
}

} // namespace mw
