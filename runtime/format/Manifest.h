// An executable, but for its code, as Protobuf.
#pragma once

#include "runtime/Executable.h"

namespace mw {

/// The same executable and report always give the same bytes.
std::string encodeManifest(const Executable &executable, const std::string &report);

/// Gives the executable and the report. Throws an InputError.
std::pair<Executable, std::string> decodeManifest(std::string_view bytes);

} // namespace mw
