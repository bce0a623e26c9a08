// Environment variables that turn something off.
#pragma once

#include "support/Error.h"

#include <cstdlib>

namespace mw {

/// True unless the variable is 0. Throws an InputError if it is set to anything but 0 or 1.
inline bool isSwitchedOn(const std::string &variable) {
  const char *given = std::getenv(variable.c_str());
  std::string setting = given ? given : "1";
  if (setting != "0" && setting != "1")
    throw InputError(variable + " is '" + setting + "', but must be 0 or 1");
  return setting == "1";
}

} // namespace mw
