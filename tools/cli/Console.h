// Results go to standard output, and messages to standard error. Of several processes, only the
// first prints.
#pragma once

#include "runtime/network/Processes.h"
#include "support/Error.h"

#include <iostream>

namespace mw {

enum ExitStatus : uint8_t { Done = 0, Failed = 1, BadInput = 2, Signalled = 128 };

inline void print(const std::string &text) {
  if (Processes::job().isFirst() && !(std::cout << text << std::flush))
    throw RunError("cannot write to standard output");
}

inline void inform(const std::string &text) {
  if (Processes::job().isFirst())
    std::cerr << text;
}

inline void warn(const std::vector<std::string> &notes) {
  for (const std::string &note : notes)
    inform("meshwright: note: " + note + "\n");
}

} // namespace mw
