// MLIR prints a large constant as a hex string. Up to version 22 that has a bit for each boolean,
// and since then a byte. Its parser reads only its own encoding, so the other is converted in the
// text.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace mw {

/// The text with a bit for each boolean, and with every token still at its line and column. Nothing
/// if no constant has a byte for each.
std::optional<std::string> packBooleanConstants(llvm::StringRef text);

} // namespace mw
