// Prints attention's mask over intervals, to decide about a whole tile at once.
#pragma once

#include "codegen/cuda/Printer.h"

namespace mw::cuda {

/// Prints a problem's `kBounds`, `boundQuery`, `boundKey` and `judge`. What depends on the query or
/// the key alone is bounded exactly, by a scan of the tile. Where the two sides meet, interval
/// arithmetic takes over, and an op that it does not know may have any value.
void printMaskBounds(Printer &out, Region &mask, ArrayRef<std::string> indices);

} // namespace mw::cuda
